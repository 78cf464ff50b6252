"""Combines lists of scores.

Scores are scaled to 0..1 within each list and averaged. That ranks better than fusing ranks, and a
reranker's scores blended in this way rank better than its order alone.
"""

from collections.abc import Mapping


def fused(*lists: Mapping[int, float]) -> dict[int, float]:
    """The mean of each row's scaled scores, best first. A list that lacks a row gives 0."""
    total: dict[int, float] = {}
    for scores in lists:
        low, high = min(scores.values(), default=0), max(scores.values(), default=0)
        for row, score in scores.items():
            scaled = (score - low) / (high - low) if high > low else 1.0
            total[row] = total.get(row, 0.0) + scaled / len(lists)
    return best_first(total)


def best_first(scores: Mapping[int, float]) -> dict[int, float]:
    return dict(sorted(scores.items(), key=lambda pair: -pair[1]))
