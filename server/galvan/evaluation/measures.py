"""Ranking measures, as trec_eval defines them; correlations; and measures of classes."""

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
    return pearson(_ranks(first), _ranks(second))


def pearson(first: ArrayLike, second: ArrayLike) -> float:
    """0 where either side never varies, as an untrained model's output may not."""
    both = np.array([first, second], np.float64)
    return float(np.corrcoef(both[0], both[1])[0, 1]) if np.ptp(both, axis=1).all() else 0.0


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    _, places, counts = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places], np.float64)


def macro_f1(expected: ArrayLike, found: ArrayLike) -> float:
    """The mean of each class's F1, over the classes that either side has."""
    right, wanted, given = _class_counts(expected, found)
    return float(np.mean(2 * right / (wanted + given)))


def matthews(expected: ArrayLike, found: ArrayLike) -> float:
    right, wanted, given = _class_counts(expected, found)
    total = wanted.sum()
    spread = math.sqrt((total**2 - given @ given) * (total**2 - wanted @ wanted))
    return float((right.sum() * total - wanted @ given) / spread) if spread else 0.0


def _class_counts(expected: ArrayLike, found: ArrayLike) -> NDArray[np.float64]:
    """For each class: how often it was rightly found, was expected, and was found."""
    classes, places = np.unique(np.array([expected, found]), return_inverse=True)
    wanted, given = places.reshape(2, -1)
    parts = wanted[wanted == given], wanted, given
    return np.array([np.bincount(part, minlength=len(classes)) for part in parts], np.float64)
