"""Runs the recipes of docs/finetuning.md, and scores each on a split that training never saw.

python benchmarks/finetuning.py DATA RECIPE... [--out FOLDER] [--start-scores] [--pretrained FOLDER]

DATA holds scifact/ and cranfield/ (BEIR), stsb/ and sst2/ (JSON Lines), wnut17/ (CoNLL) and squad/.
Each result is a JSON line. Runs and embedded corpora stay in --out, so nothing is done twice.
"""

import argparse
import json
import logging
import shutil
import time
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import transformers

from galvan import defaults
from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.questions import read_questions
from galvan.data.datasets.retrieval import read_beir
from galvan.evaluation.comparison import compare
from galvan.evaluation.results import add_differences
from galvan_training.finetuning import finetune

SEEDS = (0, 1, 2)


class Bench:
    def __init__(self, args: argparse.Namespace, recipe: str) -> None:
        self.args = args
        self.recipe = recipe
        self.kept = args.out / "collections"

    def file(self, name: str) -> Path:
        path = self.args.data / name
        return path if path.exists() else path.with_name(f"{path.name}.gz")

    @contextmanager
    def timed(self, **labels):
        """Print the results that the block appends, each with the time that the block took."""
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        results = []
        yield results
        times = {
            "wall_s": round(time.perf_counter() - wall_start, 1),
            "cpu_s": round(time.process_time() - cpu_start, 1),
        }
        for result in results:
            print(json.dumps({"recipe": self.recipe, **labels, **result, **times}), flush=True)

    def tune(self, model, data, task, name=None, **settings) -> Path:
        out = self.args.out / (name or self.recipe)
        if self.args.steps:
            settings |= {"steps": self.args.steps, "measures": 1}
        with self.timed(stage="train", run=out.name) as results:
            results.append(asdict(finetune(model, data, task=task, out=out, **settings)))
        return out

    def test(self, data, model, base=None, **options) -> None:
        """With --start-scores, the base model is scored too, and is the baseline."""
        models = [base, model] if base and self.args.start_scores else [model]
        with self.timed(stage="test", data=data.name) as results:
            rows = compare(data, models=models, keep=self.kept, **options)
            for mode in {row.mode for row in rows}:
                add_differences([row for row in rows if row.mode == mode], 1)
            results += [row.as_json() for row in rows]


def scifact(bench: Bench) -> None:
    data = bench.file("scifact")
    out = bench.tune(defaults.EMBEDDER, data, "embed", measures=1)
    bench.test(data, out, base=defaults.EMBEDDER, modes=["dense", "hybrid"])


def stsb(bench: Bench) -> None:
    out = bench.tune(defaults.EMBEDDER, bench.file("stsb/train.jsonl"), "embed")
    bench.test(bench.file("stsb/test.jsonl"), out, base=defaults.EMBEDDER)


def rerank(bench: Bench) -> None:
    settings = {"negatives": 2, "max_length": 256, "learning_rate": 4e-5, "held_out": 0.12}
    data = bench.file("scifact")
    out = bench.tune(defaults.RERANKER, data, "rerank", keep=bench.kept, measures=1, **settings)
    bench.test(data, out, base=defaults.RERANKER)


def sst2(bench: Bench) -> None:
    data = bench.file("sst2/train.jsonl")
    out = bench.tune(defaults.EMBEDDER, data, "classify", steps=700, learning_rate=2e-4)
    bench.test(bench.file("sst2/dev.jsonl"), out)


def wnut(bench: Bench) -> None:
    settings = {"epochs": 2, "batch_size": 16, "learning_rate": 3e-4, "measures": 2}
    out = bench.tune(defaults.EMBEDDER, bench.file("wnut17/train.conll"), "tag", **settings)
    bench.test(bench.file("wnut17/test.conll"), out)


def squad(bench: Bench) -> None:
    """The model is scored on every tenth question of the dev set."""
    settings = {"steps": 150, "batch_size": 12, "learning_rate": 2e-4, "most_held_out": 100}
    data = bench.file("squad/train-subset-v1.1.json")
    out = bench.tune(defaults.RERANKER, data, "answer", measures=1, **settings)
    rows = [
        {
            "question": example.question,
            "context": example.context,
            "answers": [
                {"text": text, "answer_start": example.answer_start} for text in example.answers
            ],
        }
        for example in read_questions(DatasetFile(bench.file("squad/dev-v1.1.json")))[::10]
    ]
    bench.test(write_lines(bench.args.out / "squad-dev-tenth.jsonl", rows), out)


def documents(name: str, bench: Bench) -> None:
    """No query and no judgement is seen in training."""
    settings = {"steps": 30, "max_length": 192, "learning_rate": 3e-5, "measures": 1}
    corpus = bench.file(f"{name}/corpus.jsonl")
    small = {"most_held_out": 100, "distractors": 150}
    out = bench.tune(defaults.EMBEDDER, corpus, "embed", **settings, **small)
    bench.test(bench.file(name), out, base=defaults.EMBEDDER, modes=["dense", "hybrid"])


def electra(bench: Bench) -> None:
    """Compare --pretrained with the same network from random weights, with the same settings.

    The embedder learns STS Benchmark, and the classifier SST-2. To be quick, the reranker reads
    SciFact's titles without their abstracts. Its result is the row "hybrid, reranker only".
    """
    titles = only_titles(bench)
    for seed in SEEDS:
        random_weights = from_scratch(bench.args.pretrained, bench, seed)
        tune_three_tasks(bench, bench.args.pretrained, "pretrained", seed, titles)
        tune_three_tasks(bench, random_weights, "random", seed, titles)


def tune_three_tasks(bench: Bench, base: Path, name: str, seed: int, titles: Path) -> None:
    shared = {
        "layer_decay": 1,
        "new_rate": 1,
        "measures": 1,
        "max_length": 64,
        "steps": 160,
        "learning_rate": 5e-4,
        "most_held_out": 200,
        "seed": seed,
    }

    def tune(data, task, **settings):
        return bench.tune(base, data, task, f"electra-{task}-{name}-{seed}", **shared | settings)

    embedder = tune(bench.file("stsb/train.jsonl"), "embed")
    bench.test(bench.file("stsb/test.jsonl"), embedder)
    classifier = tune(bench.file("sst2/train.jsonl"), "classify", steps=400)
    bench.test(bench.file("sst2/dev.jsonl"), classifier)
    reranker = tune(titles, "rerank", keep=bench.kept, steps=80, learning_rate=3e-4)
    bench.test(titles, reranker)


def only_titles(bench: Bench) -> Path:
    source = bench.file("scifact")
    folder = bench.args.out / "scifact-titles"
    if not (folder / "corpus.jsonl").exists():
        (folder / "qrels").mkdir(parents=True, exist_ok=True)
        for path in (*source.glob("qrels/*"), *source.glob("queries.*")):
            shutil.copyfile(path, folder / path.relative_to(source))
        corpus = read_beir(source).documents()
        rows = [{"_id": document.id, "text": document.title} for document in corpus]
        write_lines(folder / "corpus.jsonl", rows)
    return folder


def from_scratch(pretrained: Path, bench: Bench, seed: int) -> Path:
    folder = bench.args.out / f"random-{seed}"
    if not (folder / "config.json").exists():
        transformers.set_seed(seed)
        transformers.AutoTokenizer.from_pretrained(pretrained).save_pretrained(folder)
        config = transformers.AutoConfig.from_pretrained(pretrained)
        transformers.AutoModelForPreTraining.from_config(config).save_pretrained(folder)
    return folder


def write_lines(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


RECIPES = {
    recipe.__name__: recipe for recipe in (scifact, stsb, rerank, sst2, wnut, squad, electra)
}
RECIPES |= {f"documents-{name}": partial(documents, name) for name in ("scifact", "cranfield")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("recipes", nargs="+", choices=RECIPES)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--start-scores", action="store_true", help="test the base model too")
    parser.add_argument("--pretrained", type=Path, help="an output of galvan pretrain, for electra")
    parser.add_argument("--steps", type=int, help="limit every run to this, to try the script")
    args = parser.parse_args()
    if "electra" in args.recipes and not args.pretrained:
        parser.error("electra needs --pretrained")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("galvan").setLevel(logging.INFO)
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.recipes:
        RECIPES[name](Bench(args, name))


if __name__ == "__main__":
    main()
