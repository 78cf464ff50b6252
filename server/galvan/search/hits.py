"""What a search returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Passage:
    text: str
    start: int
    end: int
    score: float


@dataclass(frozen=True, kw_only=True)
class Hit:
    id: str
    score: float
    scores: dict[str, float | None]
    title: str | None
    metadata: dict[str, Any]
    passages: list[Passage]
