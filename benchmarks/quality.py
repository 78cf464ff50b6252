"""nDCG@10 of every search mode, with a collection's defaults, beside bm25s.

python benchmarks/quality.py SCRATCH BEIR_FOLDER... [--split test] [--modes hybrid ...]

The collections stay in SCRATCH, so a second run embeds no documents.
"""

import argparse
from pathlib import Path

import bm25s
import Stemmer

from galvan import Database, Engine
from galvan.data.documents import with_title
from galvan.data.readers import read_documents
from galvan.evaluation.retrieval import RetrievalSet

MODES = {mode: {"mode": mode} for mode in ("dense", "keyword", "hybrid")} | {
    "rerank": {"rerank": True}
}


def bm25s_rankings(documents, queries):
    def split(texts):
        return bm25s.tokenize(
            texts, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False
        )

    index = bm25s.BM25()
    index.index(split([with_title(d.title, d.text) for d in documents]), show_progress=False)
    places, _ = index.retrieve(split(queries), k=10, show_progress=False)
    return [[documents[place].id for place in row] for row in places]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--split", default="test")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    args = parser.parse_args()
    with Engine() as engine, Database(args.scratch, engine, load_models=True) as database:
        for folder in args.folders:
            examples = RetrievalSet.read(folder, args.split)
            documents, queries = (
                list(read_documents(examples.corpus)),
                list(examples.queries.values()),
            )
            collection = database.create(folder.name)
            for start in range(0, len(documents), 256):
                collection.upsert(documents[start : start + 256])
            rankings = {"bm25s": bm25s_rankings(documents, queries)}
            for mode in args.modes:
                rankings[mode] = [
                    [hit.id for hit in collection.search(q, **MODES[mode])] for q in queries
                ]
            figures = (f"{name} {examples.score(r)['ndcg@10']:.4f}" for name, r in rankings.items())
            print(folder.name, *figures, sep="  ", flush=True)


if __name__ == "__main__":
    main()
