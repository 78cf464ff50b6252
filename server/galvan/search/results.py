"""What a collection's methods return."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from galvan.search.analysis.languages import DEFAULT_LANGUAGE
from galvan.search.settings import Chunking


@dataclass(frozen=True, kw_only=True)
class Upserted:
    ids: list[str]
    """Each document's id, in input order."""
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    truncated: list[str]
    """The ids of the documents truncated to the model's limit, which happens with chunking off."""


@dataclass(frozen=True, kw_only=True)
class Description:
    name: str
    model: str | None
    space_id: str | None
    dimensions: int
    chunking: Chunking | Literal[False]
    documents: int
    passages: int
    index: str
    """How vectors are searched: "exact" or "approximate"."""
    building: bool
    """Whether a new index is being built in the background."""
    bytes: int
    language: str = DEFAULT_LANGUAGE
    """The language of keyword search."""


@dataclass(frozen=True, kw_only=True)
class Passage:
    text: str
    start: int
    end: int
    """`start` and `end` count code points in the document's text."""
    score: float
    """This orders the passages of one document. In a dense search it is the cosine."""
    heading: str | None = None
    """The heading that it lies under."""
    page: int | None = None
    """Its page or slide, counted from 1."""
    highlights: list[tuple[int, int]] | None = None
    """The start and end of each matching word, in code points of the document's text."""

    def as_json(self) -> dict[str, Any]:
        """Return the fields as plain values, without those that it lacks."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The raw scores behind a hit's rank. A score that played no part is None."""

    dense: float | None = None
    """The cosine of the best passage."""
    keyword: float | None = None
    """The BM25 score."""
    rerank: float | None = None
    """The reranker's score, from 0 to 1."""


@dataclass(frozen=True, kw_only=True)
class Hit:
    id: str
    score: float
    """This orders the hits. It is a raw score, or a relative one where several are fused."""
    scores: Scores
    title: str | None
    metadata: dict[str, Any]
    passages: list[Passage]
    text: str | None = None
    vector: list[float] | None = None
    """The best passage's unit vector."""

    def as_json(self) -> dict[str, Any]:
        """Return the fields as plain values, without the extras that were not asked for."""
        fields = dict(vars(self))
        fields["scores"] = vars(self.scores)
        fields["passages"] = [passage.as_json() for passage in self.passages]
        for extra in ("text", "vector"):
            if fields[extra] is None:
                del fields[extra]
        return fields


@dataclass(frozen=True)
class FacetCount:
    value: str | int | float | bool
    count: int
    """How many of the matching documents have the value."""


class Hits(list[Hit]):
    """One page of hits, best first, with what is known of all the documents that match."""

    def __init__(
        self,
        hits: Iterable[Hit] = (),
        facets: dict[str, list[FacetCount]] | None = None,
        total: int | None = None,
    ) -> None:
        super().__init__(hits)
        self.facets = facets or {}
        """The commonest values of each field in the query's `facets`, commonest first."""
        self.total = total
        """How many documents match. They are counted only for a query that has `facets`."""

    def as_json(self) -> dict[str, Any]:
        """Return the hits as plain values, with the facets and the total if they were counted."""
        fields: dict[str, Any] = {"hits": [hit.as_json() for hit in self]}
        if self.total is not None:
            facets = {name: list(map(asdict, counts)) for name, counts in self.facets.items()}
            fields |= {"facets": facets, "total": self.total}
        return fields
