"""Pairs of texts that people rated for similarity."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from galvan.engine import Embedder
from galvan.evaluation.marks import Marks
from galvan.evaluation.tables import Columns, Table
from galvan_core.support.errors import InvalidInputError


@dataclass(frozen=True)
class ScoredPairs:
    firsts: list[str]
    seconds: list[str]
    scores: list[float]

    @classmethod
    def read(cls, path: Path, columns: Columns | None = None) -> Self:
        return cls.of(Table(path, columns or Columns()))

    @classmethod
    def of(cls, table: Table) -> Self:
        firsts, seconds = map(list, zip(*map(table.pair, table.rows), strict=True))
        if len(set(scores := table.scores())) < 2:
            raise InvalidInputError(f"{table.path} needs pairs with at least two different scores.")
        return cls(firsts, seconds, scores)

    def mark(self, embedder: Embedder) -> Marks:
        # Neither text answers the other, and models with prompts treat such texts as queries.
        first, second = (
            embedder.embed(texts, input_type="query").vectors
            for texts in (self.firsts, self.seconds)
        )
        return Marks.of_scores(self.scores, (first * second).sum(axis=1))

    def score(self, embedder: Embedder) -> dict[str, float]:
        return self.mark(embedder).figures()
