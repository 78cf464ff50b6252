"""Scores a collection's search on a folder in BEIR's layout."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

from galvan.errors import InvalidInputError
from galvan.evaluation.measures import ndcg, recall, reciprocal_rank
from galvan.indexing.readers import read_rows, read_tsv

_MEASURES = {
    "ndcg@10": (ndcg, 10),
    "recall@100": (recall, 100),
    "mrr@10": (reciprocal_rank, 10),
}
DEPTH = max(k for _, k in _MEASURES.values())


@dataclass(frozen=True)
class RetrievalSet:
    corpus: Path
    queries: dict[str, str]
    """Only those that are judged in the split."""
    judgements: dict[str, dict[str, int]]

    @classmethod
    def read(cls, folder: Path, split: str = "test") -> Self:
        corpus = _find(folder, "corpus.jsonl")
        rows = read_rows(_find(folder, "queries.jsonl"))
        queries = {row.id("_id", "id"): row.text("text") for row in rows}
        judgements: dict[str, dict[str, int]] = defaultdict(dict)
        path = _find(folder, f"qrels/{split}.tsv")
        for index, row in enumerate(read_tsv(path, ("query", "document", "grade"))):
            query = row.text("query")
            if not any(row.fields.values()) or (index == 0 and row.text("grade")[:1].isalpha()):
                continue  # an empty row, or the header
            if query not in queries:
                raise row.error(f"queries.jsonl has no query {query!r}.")
            if not row.number("grade").is_integer():
                raise row.error("a grade must be a whole number.")
            judgements[query][row.text("document")] = int(row.number("grade"))
        if not judgements:
            raise InvalidInputError(f"{path} holds no judgements.")
        return cls(corpus, {id_: queries[id_] for id_ in judgements}, dict(judgements))

    def score(self, rankings: list[list[str]]) -> dict[str, float]:
        """Each measure's mean, given each query's best ids in order."""
        judged = list(zip(rankings, self.judgements.values(), strict=True))
        return {
            name: fmean(measure(ranking, judgements, k) for ranking, judgements in judged)
            for name, (measure, k) in _MEASURES.items()
        }


def _find(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.exists():
            return path
    raise InvalidInputError(
        f"{folder} has no {name}. A BEIR folder holds corpus.jsonl, queries.jsonl and "
        "qrels/SPLIT.tsv; for scored pairs, name the file itself."
    )
