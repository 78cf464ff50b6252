"""The values that pass between the stages of a search."""

import math
from dataclasses import dataclass

from galvan.search.query import Mode, Query
from galvan.search.results import Hit
from galvan.search.syntax import ParsedQuery
from galvan_core.support.arrays import Floats

_MIN_RERANK_BLOCK = 20


@dataclass(frozen=True, kw_only=True)
class SearchPlan:
    query: Query
    mode: Mode
    vector: Floats
    """The query's unit vector. Keyword mode does not use it."""
    parsed: ParsedQuery

    @property
    def terms(self) -> dict[str, float]:
        """The weight of each term that takes part in ranking."""
        return {} if self.mode == "dense" else self.parsed.terms

    @property
    def weight(self) -> float:
        """The dense share of a hybrid search."""
        return 0.5 if self.query.weight is None else self.query.weight

    @property
    def min_cosine(self) -> float | None:
        """The cosine that every hit needs, if there is one."""
        minimums = [
            None if self.query.rerank else self.query.min_score,
            self.query.min_dense_score if self.mode == "dense" else None,
        ]
        return max((minimum for minimum in minimums if minimum is not None), default=None)

    @property
    def min_cosine_without_words(self) -> float | None:
        """The higher cosine that a hit needs if it has none of the words, if there is one."""
        minimum = self.query.min_dense_score
        if self.mode != "hybrid" or minimum is None:
            return None
        return minimum if self.min_cosine is None or minimum > self.min_cosine else None

    @property
    def rerank_block(self) -> int:
        return max(_MIN_RERANK_BLOCK, self.query.k)

    @property
    def depth(self) -> int:
        """How many candidates the page needs. Reranking needs whole blocks."""
        if self.query.rerank:
            return math.ceil(self.query.depth / self.rerank_block) * self.rerank_block
        return self.query.depth

    @property
    def skipped(self) -> int:
        """How many documents are known to come before the page, without reading them."""
        if not self.query.rerank:
            return self.query.offset
        if self.query.min_score is not None:
            return 0  # The reranker may rule out any of them.
        return self.query.offset // self.rerank_block * self.rerank_block


@dataclass(frozen=True, kw_only=True)
class Candidate:
    hit: Hit
    reranker_text: str
    """This is empty unless the search reranks."""
