"""Ranking measures, as trec_eval defines them, and rank correlation."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Judgements = Mapping[str, int]
"""A query's relevance grade for each judged document. Above zero is relevant."""


def ndcg(ranking: Sequence[str], judgements: Judgements, k: int) -> float:
    ideal = _discounted(sorted(judgements.values(), reverse=True)[:k])
    return _discounted(judgements.get(id_, 0) for id_ in ranking[:k]) / ideal if ideal else 0.0


def _discounted(grades: Iterable[int]) -> float:
    return sum(max(grade, 0) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def recall(ranking: Sequence[str], judgements: Judgements, k: int) -> float:
    relevant = {id_ for id_, grade in judgements.items() if grade > 0}
    return len(relevant.intersection(ranking[:k])) / len(relevant) if relevant else 0.0


def reciprocal_rank(ranking: Sequence[str], judgements: Judgements, k: int) -> float:
    return next((1 / r for r, id_ in enumerate(ranking[:k], 1) if judgements.get(id_, 0) > 0), 0.0)


def spearman(first: ArrayLike, second: ArrayLike) -> float:
    return float(np.corrcoef(_ranks(first), _ranks(second))[0, 1])


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    _, places, counts = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places], np.float64)
