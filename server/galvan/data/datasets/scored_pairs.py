"""Pairs of texts, each with a score for how similar or relevant they are."""

from dataclasses import dataclass

from galvan.data.datasets.files import DatasetFile
from galvan_core.support.errors import InvalidInputError


@dataclass(frozen=True)
class ScoredPair:
    first: str
    second: str
    score: float


def read_scored_pairs(file: DatasetFile) -> list[ScoredPair]:
    pairs = [file.pair(row) for row in file.rows]
    scores = file.scores()
    if len(set(scores)) < 2:
        raise InvalidInputError(f"{file.path} needs pairs with at least two different scores.")
    return [
        ScoredPair(first, second, score)
        for (first, second), score in zip(pairs, scores, strict=True)
    ]
