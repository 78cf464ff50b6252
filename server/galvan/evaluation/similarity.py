"""Pairs of texts that people rated for similarity."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from galvan.engine import Embedder
from galvan.errors import InvalidInputError
from galvan.evaluation.marks import Marks
from galvan.evaluation.tables import Columns


@dataclass(frozen=True)
class ScoredPairs:
    firsts: list[str]
    seconds: list[str]
    scores: list[float]

    @classmethod
    def read(cls, path: Path, columns: Columns | None = None) -> Self:
        pairs, columns = cls([], [], []), columns or Columns()
        for row in columns.rows(path):
            first, second = columns.pair(row)
            pairs.firsts.append(first)
            pairs.seconds.append(second)
            pairs.scores.append(columns.score(row))
        if len(set(pairs.scores)) < 2:
            raise InvalidInputError(f"{path} needs pairs with at least two different scores.")
        return pairs

    def mark(self, embedder: Embedder) -> Marks:
        # Neither text answers the other, and models with prompts treat such texts as queries.
        first, second = (
            embedder.embed(texts, input_type="query").vectors
            for texts in (self.firsts, self.seconds)
        )
        return Marks.of_scores(self.scores, (first * second).sum(axis=1))

    def score(self, embedder: Embedder) -> dict[str, float]:
        return self.mark(embedder).figures()
