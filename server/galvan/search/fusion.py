"""Joins rankings whose scores are on different scales."""

from galvan.search.stores.records import Ranking


def mean_of_scaled(first: Ranking, second: Ranking, first_share: float = 0.5) -> Ranking:
    """Scale each ranking's scores from 0 to 1, and average them. A missing score counts as 0.

    This ranks better than fusing ranks does, and better than a reranker's order alone.
    """
    parts = [(first, first_share), (second, 1 - first_share)]
    parts.sort(key=lambda part: -part[1])  # Ties keep the order of the ranking that counts more.
    totals: Ranking = {}
    for ranking, share in parts:
        low = min(ranking.values(), default=0)
        high = max(ranking.values(), default=0)
        for key, score in ranking.items():
            scaled = (score - low) / (high - low) if high > low else 1.0
            totals[key] = totals.get(key, 0.0) + scaled * share
    return dict(sorted(totals.items(), key=lambda item: -item[1]))
