"""Scores a model on pairs of texts that people rated for similarity."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from galvan.engine import Embedder
from galvan.errors import InvalidInputError
from galvan.evaluation.measures import spearman
from galvan.indexing.readers import ReadOptions, read_rows

_TEXTS = ReadOptions(text_fields=("sentence1", "text1", "sentence2", "text2"))


@dataclass(frozen=True)
class ScoredPairs:
    firsts: list[str]
    seconds: list[str]
    scores: list[float]

    @classmethod
    def read(cls, path: Path) -> Self:
        pairs = cls([], [], [])
        for row in read_rows(path, _TEXTS):
            pairs.firsts.append(row.text("sentence1", "text1"))
            pairs.seconds.append(row.text("sentence2", "text2"))
            pairs.scores.append(row.number("score", "label"))
            if not math.isfinite(pairs.scores[-1]):
                raise row.error("the score must be a finite number.")
        if len(set(pairs.scores)) < 2:
            raise InvalidInputError(f"{path} needs pairs with at least two different scores.")
        return pairs

    def score(self, embedder: Embedder) -> dict[str, float]:
        # Neither text answers the other, and models with prompts treat such texts as queries.
        first, second = (
            embedder.embed(texts, input_type="query").vectors
            for texts in (self.firsts, self.seconds)
        )
        return {"spearman": spearman((first * second).sum(axis=1), self.scores)}
