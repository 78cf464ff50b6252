"""Pseudo-relevance feedback: expands a query from its best hits, for a second search.

The vector moves towards those hits, as in Rocchio's method, and their most telling terms join the
query's own, as in RM3. benchmarks/quality.py measures the effect of the settings below.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from galvan.data.documents import with_title
from galvan.search import analysis, facets
from galvan.search.plan import SearchPlan
from galvan.search.query import Extra
from galvan.search.results import Hit
from galvan.search.stores.protocols import Retriever
from galvan_core.support.arrays import Floats

_HITS = 10
_TEMPERATURE = 0.25
_VECTOR_WEIGHT = 0.75
"""What the hits' mean vector counts for, beside the query's."""
_TERMS_WEIGHT = 0.5
"""What the added terms count for together, beside all of the query's."""
_ADDED_TERMS = 20
_CANDIDATE_TERMS = 60  # The store counts the documents of each.
_MAX_CHARACTERS = 4000  # A document that is not split is one passage, however long.


def first_search(plan: SearchPlan) -> SearchPlan:
    """Plan the search for the hits to learn from. It is the same for every page."""
    include: list[Extra] = [] if plan.mode == "keyword" else ["vector"]
    query = replace(
        plan.query,
        k=_HITS,
        offset=0,
        feedback=False,
        rerank=False,
        min_score=None if plan.query.rerank else plan.query.min_score,
        group_by=None,
        facets=(),
        highlight=False,
        passages=1,
        include=include,
    )
    return replace(plan, query=query)


def second_search(
    plan: SearchPlan, retriever: Retriever, hits: Sequence[Hit]
) -> tuple[SearchPlan, Retriever]:
    """Return the plan of the expanded query, and the documents that it may find."""
    if not hits:
        return plan, retriever
    weights = _hit_weights(hits)
    expanded = plan
    if plan.mode != "dense":
        terms = _expanded_terms(plan, retriever, hits, weights)
        expanded = replace(expanded, parsed=replace(plan.parsed, terms=terms))
    if plan.mode == "keyword":
        return expanded, retriever

    # A lowest cosine is one with the query as it was asked, so it narrows the documents first.
    min_score = plan.query.min_score if plan.query.rerank else None
    query = replace(plan.query, min_score=min_score, min_dense_score=None)
    vector = _expanded_vector(plan.vector, hits, weights)
    return replace(expanded, query=query, vector=vector), facets.matches(plan, retriever)


def _hit_weights(hits: Sequence[Hit]) -> list[float]:
    """Return a softmax of the scores. They are scaled first, since each mode has its own units."""
    scores = np.array([hit.score for hit in hits])
    scaled = (scores - scores.min()) / (np.ptp(scores) or 1)
    exponentials = np.exp(scaled / _TEMPERATURE)
    weights: list[float] = (exponentials / exponentials.sum()).tolist()
    return weights


def _expanded_vector(vector: Floats, hits: Sequence[Hit], weights: list[float]) -> Floats:
    mean = np.array(weights) @ np.array([hit.vector for hit in hits])
    moved = vector + _VECTOR_WEIGHT * mean
    return np.asarray(moved / np.linalg.norm(moved), np.float32)


def _expanded_terms(
    plan: SearchPlan, retriever: Retriever, hits: Sequence[Hit], weights: list[float]
) -> dict[str, float]:
    """Add the terms with the highest tf-idf in the hits. They may be the query's own."""
    if plan.terms and not retriever.idf(plan.terms):
        return plan.terms  # They are so common that BM25 may give them no say beside added terms.

    frequencies: dict[str, float] = defaultdict(float)
    for hit, weight in zip(hits, weights, strict=True):
        text = with_title(hit.title, hit.passages[0].text)[:_MAX_CHARACTERS]
        counts = Counter(analysis.content_terms(text, plan.parsed.language))
        length = counts.total()
        for term, count in counts.items():
            frequencies[term] += weight * count / length

    idf = retriever.idf(list(_highest(frequencies, _CANDIDATE_TERMS)))
    added = _highest({term: frequencies[term] * idf[term] for term in idf}, _ADDED_TERMS)
    total = sum(added.values())
    total_weight = _TERMS_WEIGHT * max(len(plan.terms), 1)
    terms = dict(plan.terms)
    for term, tf_idf in added.items():
        terms[term] = terms.get(term, 0.0) + total_weight * tf_idf / total
    return terms


def _highest(scores: dict[str, float], count: int) -> dict[str, float]:
    return dict(sorted(scores.items(), key=lambda item: -item[1])[:count])
