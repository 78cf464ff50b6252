"""Shows what each min_dense_score drops from a hybrid search, for real queries and for nonsense.

python benchmarks/no_results.py SCRATCH BEIR_FOLDER...

It uses the collections that quality.py leaves in SCRATCH. A nonsense query is one to three words of
random letters that are in no document.
"""

import random
from pathlib import Path
from statistics import mean
from string import ascii_lowercase

from harness import argument_parser

from galvan import Database, Engine
from galvan.data.datasets.retrieval import read_beir
from galvan.evaluation.retrieval import score_rankings

THRESHOLDS = [None, 0.25, 0.3, 0.35]
NONSENSE_QUERIES = 300


def nonsense(collection) -> list[str]:
    rng = random.Random(0)
    queries = []
    while len(queries) < NONSENSE_QUERIES:
        lengths = [rng.randint(4, 9) for _ in range(rng.randint(1, 3))]
        query = " ".join("".join(rng.choices(ascii_lowercase, k=length)) for length in lengths)
        if not collection.search(query, mode="keyword"):
            queries.append(query)
    return queries


def best_cosines(collection, queries: list[str]) -> list[float]:
    return [collection.search(query, mode="dense", k=1)[0].score for query in queries]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    args = parser.parse_args()
    with Engine() as engine, Database(args.scratch, engine, load_models=True) as database:
        for folder in args.folders:
            collection = database.collection(folder.name)
            judged = read_beir(folder).queries
            texts = [query.text for query in judged]
            real = best_cosines(collection, texts)
            false = best_cosines(collection, nonsense(collection))
            for threshold in THRESHOLDS:
                pages = [collection.search(text, min_dense_score=threshold) for text in texts]
                rankings = [[hit.id for hit in page] for page in pages]
                ndcg = score_rankings(judged, rankings).metrics()["ndcg@10"]
                minimum = threshold or -1
                print(
                    f"{folder.name:10} {threshold!s:5} nDCG@10 {ndcg:.4f}",
                    f"nonsense with no hit {mean(cosine < minimum for cosine in false):.1%}",
                    f"real with a dense hit {mean(cosine >= minimum for cosine in real):.1%}",
                    sep="  ",
                    flush=True,
                )


if __name__ == "__main__":
    main()
