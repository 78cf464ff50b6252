"""What a search asks for."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, get_args

from galvan.data.documents import Vector
from galvan_core.support.errors import InvalidInputError

MAX_DEPTH = 10_000
MAX_RERANKED = 1000
Mode = Literal["hybrid", "dense", "keyword"]
Extra = Literal["text", "vector"]


@dataclass(frozen=True, kw_only=True)
class Query:
    """The fields of a search, which `Collection.search` takes as keywords."""

    text: str | None = None
    vector: Vector | None = None
    """A vector made elsewhere, used in place of the text's."""
    k: int = 10
    offset: int = 0
    mode: Mode | None = None
    """Hybrid, unless there is only a text or only a vector to search with."""
    filter: dict[str, Any] | None = None
    rerank: bool | str = False
    """True for the first reranker, or a reranker's name."""
    min_score: float | None = None
    """The least reranker's score if there is one, and otherwise the least cosine."""
    passages: int = 1
    include: Collection[Extra] = ()

    def __post_init__(self) -> None:
        most = MAX_RERANKED if self.rerank else MAX_DEPTH
        if self.k < 1 or self.offset < 0 or self.passages < 0 or self.depth > most:
            raise InvalidInputError(f"k must be 1 or more, and offset + k at most {most:,}.")
        if self.mode not in (None, *get_args(Mode)):
            raise InvalidInputError(f"mode must be hybrid, dense or keyword, not {self.mode!r}.")
        if self.text is None and (
            self.vector is None or self.rerank or self.mode not in (None, "dense")
        ):
            raise InvalidInputError(
                "This search needs a query. A vector alone serves only dense mode."
            )

    @property
    def depth(self) -> int:
        return self.offset + self.k
