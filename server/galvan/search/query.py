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
    """A vector made elsewhere, which is used instead of embedding the text."""
    k: int = 10
    offset: int = 0
    mode: Mode | None = None
    """The default is hybrid, unless there is only a text or only a vector to search with."""
    filter: dict[str, Any] | None = None
    rerank: bool | str = False
    """True for the first reranker, or a reranker's name."""
    min_score: float | None = None
    """The lowest reranker score to return, or the lowest cosine if there is no reranker."""
    passages: int = 1
    include: Collection[Extra] = ()

    def __post_init__(self) -> None:
        max_depth = MAX_RERANKED if self.rerank else MAX_DEPTH
        if self.k < 1 or self.offset < 0 or self.passages < 0 or self.depth > max_depth:
            raise InvalidInputError(f"k must be 1 or more, and offset + k at most {max_depth:,}.")
        if self.mode not in (None, *get_args(Mode)):
            raise InvalidInputError(f"mode must be hybrid, dense or keyword, not {self.mode!r}.")
        needs_text = self.vector is None or self.rerank or self.mode in ("hybrid", "keyword")
        if needs_text and self.text is None:
            raise InvalidInputError(
                "This search needs a query. A vector alone is enough only for dense mode "
                "without reranking."
            )

    @property
    def depth(self) -> int:
        return self.offset + self.k
