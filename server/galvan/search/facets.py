"""Counts the documents that match a search, and the values of their fields.

A document matches if some page of the search, without `group_by`, would return it.
"""

from galvan.search.plan import SearchPlan
from galvan.search.results import FacetCount
from galvan.search.stores.protocols import Retriever
from galvan.search.stores.records import Match

MAX_VALUES = 100


def count(plan: SearchPlan, retriever: Retriever) -> tuple[dict[str, list[FacetCount]], int | None]:
    """Return each field's commonest values and the number of matches, if the query has facets."""
    if not plan.query.facets:
        return {}, None
    matching = matches(plan, retriever)
    counts = {}
    for field in dict.fromkeys(plan.query.facets):
        counts[field] = [FacetCount(*pair) for pair in matching.count_values(field, MAX_VALUES)]
    return counts, matching.count()


def matches(plan: SearchPlan, retriever: Retriever) -> Retriever:
    """Narrow a retriever to the documents that match."""
    if plan.mode == "keyword":
        return retriever.narrowed(Match(terms=plan.terms))
    if plan.min_cosine is not None:
        retriever = retriever.narrowed(Match(near=(plan.vector, plan.min_cosine)))
    if plan.min_cosine_without_words is not None:
        near = (plan.vector, plan.min_cosine_without_words)
        retriever = retriever.narrowed(Match(terms=plan.terms, near=near))
    return retriever
