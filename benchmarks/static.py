"""Measure a static model's throughput without a server, beside model2vec.

python benchmarks/static.py PASSAGES [--embedder MODEL]

MODEL is in model2vec's layout. Without one, the table has potion-base-8M's width and random
numbers, over bert-base-uncased's vocabulary. Both libraries are given all of the texts at once, and
then one sentence at a time. Each figure is the median of the rounds.
"""

import re
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from harness import argument_parser, full_text
from model2vec import StaticModel
from tokenizers import Tokenizer

from galvan import Engine
from galvan.indexing.readers import read_documents


def save_random_model(folder: str) -> str:
    tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
    table = np.random.default_rng(0).standard_normal((tokenizer.get_vocab_size(), 256), np.float32)
    StaticModel(table, tokenizer, normalize=True).save_pretrained(folder)
    return folder


def compare(libraries: dict, calls: list[list[str]], rounds: int) -> str:
    rates = {name: [] for name in libraries}
    for _ in range(rounds):
        for name, embed in libraries.items():
            start = time.perf_counter()
            for texts in calls:
                embed(texts)
            rates[name].append(sum(map(len, calls)) / (time.perf_counter() - start))
    ratio = median(np.divide(rates["Galvan"], rates["model2vec"]))
    figures = ", ".join(f"{name} {median(rates[name]):,.0f}" for name in libraries)
    return f"{figures} texts a second; ratio {ratio:.2f}"


def main(args) -> None:
    passages = [full_text(document) for document in read_documents(args.passages)]
    sentences = [part for text in passages for part in re.split(r"(?<=[.?!])\s+", text)]
    with tempfile.TemporaryDirectory() as scratch:
        model = args.embedder or save_random_model(scratch)
        original = StaticModel.from_pretrained(model)
        with Engine(model) as engine:
            embedder = engine.embedder()
            libraries = {
                "Galvan": lambda texts: embedder.embed(texts).vectors,
                "model2vec": lambda texts: original.encode(texts, normalize=True),
            }
            difference = libraries["Galvan"](passages) - libraries["model2vec"](passages)
            print(f"The largest difference is {np.abs(difference).max():.1e}.")
            print("Passages:", compare(libraries, [passages], args.rounds))
            print("Sentences:", compare(libraries, [sentences], args.rounds))
            lone = [[sentence] for sentence in sentences[:2000]]
            print("One sentence a call:", compare(libraries, lone, args.rounds))


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("passages", type=Path, metavar="PASSAGES", help="a file of documents")
    parser.add_argument("--embedder", metavar="MODEL")
    parser.add_argument("--rounds", type=int, default=9)
    main(parser.parse_args())
