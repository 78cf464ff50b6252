"""What a search returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Passage:
    text: str
    start: int
    end: int
    """`start` and `end` count code points in the document's text."""
    score: float
    """Orders one document's passages. In a dense search it is the cosine."""


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The raw scores behind a hit's place. One that played no part is None."""

    dense: float | None = None
    """The cosine of the best passage."""
    keyword: float | None = None
    """BM25."""
    rerank: float | None = None
    """The reranker's, from 0 to 1."""


@dataclass(frozen=True, kw_only=True)
class Hit:
    id: str
    score: float
    """What the hits are ordered by: a raw score or, where several are blended, a relative one."""
    scores: Scores
    title: str | None
    metadata: dict[str, Any]
    passages: list[Passage]
    text: str | None = None
    vector: list[float] | None = None
    """The best passage's unit vector."""

    def as_json(self) -> dict[str, Any]:
        """The fields, without the extras that were not asked for."""
        plain = {"scores": vars(self.scores), "passages": list(map(vars, self.passages))}
        absent = [name for name in ("text", "vector") if getattr(self, name) is None]
        return {name: value for name, value in (vars(self) | plain).items() if name not in absent}
