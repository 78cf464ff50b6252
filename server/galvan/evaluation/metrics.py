"""Metrics for rankings, as trec_eval defines them, for correlation and for classification."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Grades = Mapping[str, int]
"""A query's relevance grade for each judged document. A grade above zero is relevant."""


def ndcg(ranking: Sequence[str], grades: Grades, k: int) -> float:
    ideal = _discounted_gain(sorted(grades.values(), reverse=True)[:k])
    if not ideal:
        return 0.0
    return _discounted_gain(grades.get(id_, 0) for id_ in ranking[:k]) / ideal


def _discounted_gain(grades: Iterable[int]) -> float:
    return sum(max(grade, 0) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def recall(ranking: Sequence[str], grades: Grades, k: int) -> float:
    relevant = {id_ for id_, grade in grades.items() if grade > 0}
    return len(relevant.intersection(ranking[:k])) / len(relevant) if relevant else 0.0


def reciprocal_rank(ranking: Sequence[str], grades: Grades, k: int) -> float:
    for rank, id_ in enumerate(ranking[:k], 1):
        if grades.get(id_, 0) > 0:
            return 1 / rank
    return 0.0


def spearman(first: ArrayLike, second: ArrayLike) -> float:
    return pearson(_ranks(first), _ranks(second))


def pearson(first: ArrayLike, second: ArrayLike) -> float:
    """Return 0 if either side is constant, as an untrained model's output can be."""
    both = np.array([first, second], np.float64)
    if not np.ptp(both, axis=1).all():
        return 0.0
    return float(np.corrcoef(both[0], both[1])[0, 1])


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Rank the values from 1. Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    mean_ranks = np.cumsum(counts) - (counts - 1) / 2
    return np.asarray(mean_ranks[inverse], np.float64)


def accuracy(expected: ArrayLike, predicted: ArrayLike) -> float:
    return float(np.mean(np.equal(expected, predicted)))


def macro_f1(expected: ArrayLike, predicted: ArrayLike) -> float:
    """Return the mean F1 of the classes that are expected or predicted at least once."""
    correct, expected_counts, predicted_counts = _class_counts(expected, predicted)
    return float(np.mean(2 * correct / (expected_counts + predicted_counts)))


def matthews(expected: ArrayLike, predicted: ArrayLike) -> float:
    correct, expected_counts, predicted_counts = _class_counts(expected, predicted)
    total = expected_counts.sum()
    covariance = correct.sum() * total - expected_counts @ predicted_counts
    expected_variance = total**2 - expected_counts @ expected_counts
    predicted_variance = total**2 - predicted_counts @ predicted_counts
    denominator = math.sqrt(predicted_variance * expected_variance)
    return float(covariance / denominator) if denominator else 0.0


def _class_counts(expected: ArrayLike, predicted: ArrayLike) -> NDArray[np.float64]:
    """Count how often each class is correctly predicted, is expected, and is predicted."""
    classes, inverse = np.unique(np.array([expected, predicted]), return_inverse=True)
    expected_indices, predicted_indices = inverse.reshape(2, -1)
    correct_indices = expected_indices[expected_indices == predicted_indices]
    counts = [
        np.bincount(indices, minlength=len(classes))
        for indices in (correct_indices, expected_indices, predicted_indices)
    ]
    return np.array(counts, np.float64)  # [3, classes]
