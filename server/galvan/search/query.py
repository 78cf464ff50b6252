"""What a search asks for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

from galvan.data.documents import Vector
from galvan.search import filters
from galvan_core.support.errors import InvalidInputError

MAX_DEPTH = 10_000
MAX_RERANKED = 1000
MAX_LIKE = 100
MAX_FACETS = 20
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
    min_dense_score: float | None = None
    """The lowest cosine of a hit that has none of the query's words. Keyword matches stay."""
    passages: int = 1
    include: Collection[Extra] = ()
    syntax: bool = False
    """Whether the text's "exact phrases", -exclusions and prefix* are read as such."""
    highlight: bool = False
    """Whether passages give the offsets of their matching words."""
    feedback: bool = False
    """Whether to expand the query from its best hits and search again."""
    weight: float | None = None
    """The dense share of a hybrid search, from 0 to 1. The default is a half."""
    like: Sequence[str] = ()
    """The ids of stored documents to find others like. They are left out themselves."""
    group_by: str | None = None
    """A metadata field. Only the best hit for each of its values is kept."""
    facets: Sequence[str] = ()
    """Metadata fields whose values are counted over all the documents that match."""

    def __post_init__(self) -> None:
        max_depth = MAX_RERANKED if self.rerank else MAX_DEPTH
        if self.k < 1 or self.offset < 0 or self.passages < 0 or self.depth > max_depth:
            raise InvalidInputError(f"k must be 1 or more, and offset + k at most {max_depth:,}.")
        if self.mode not in (None, *get_args(Mode)):
            raise InvalidInputError(f"mode must be hybrid, dense or keyword, not {self.mode!r}.")
        _check_number("weight", self.weight, 0, 1)
        _check_number("min_dense_score", self.min_dense_score, -1, 1)
        _check_texts("like", self.like, "ids", MAX_LIKE)
        _check_texts("facets", self.facets, "fields", MAX_FACETS)
        for field in self.facets:
            filters.check_field(field)
        if self.group_by is not None:
            filters.check_field(self.group_by)
        self._check_combination()

    @property
    def depth(self) -> int:
        return self.offset + self.k

    def _check_combination(self) -> None:
        has_vector = self.vector is not None or self.like
        needs_text = not has_vector or self.rerank or self.mode in ("hybrid", "keyword")
        if needs_text and self.text is None:
            raise InvalidInputError(
                "This search needs a query. A vector or like alone is enough only for dense mode "
                "without reranking."
            )
        if self.like and self.mode == "keyword":
            raise InvalidInputError("like compares vectors, so it needs dense or hybrid mode.")
        if self.facets and self.rerank and self.min_score is not None:
            raise InvalidInputError(
                "facets cannot follow a reranker's min_score, since it reads only the best "
                "documents. Use min_dense_score."
            )


def _check_number(name: str, value: Any, lowest: int, highest: int) -> None:
    if value is not None and not (isinstance(value, Real) and lowest <= float(value) <= highest):
        raise InvalidInputError(f"{name} must be a number from {lowest} to {highest}.")


def _check_texts(name: str, values: Any, noun: str, limit: int) -> None:
    is_list = isinstance(values, Collection) and not isinstance(values, str)
    if not is_list or len(values) > limit or not all(isinstance(value, str) for value in values):
        raise InvalidInputError(f"{name} must be a list of up to {limit} {noun}, each a string.")
