"""How a model did on each example: enough to measure it, and to compare it with another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from galvan.evaluation.measures import pearson, spearman

Rows = NDArray[np.float64]

RESAMPLES = 1000


@dataclass(frozen=True)
class Difference:
    """A measure less the baseline's, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Marks:
    rows: Rows
    """One row an example."""
    measures: Mapping[str, Callable[[Rows], float]]
    """How any rows give each measure. The first is the main one."""

    @classmethod
    def of_means(cls, columns: Mapping[str, Sequence[float]]) -> Self:
        def mean_of(column: int) -> Callable[[Rows], float]:
            return lambda rows: float(rows[:, column].mean())

        measures = {name: mean_of(column) for column, name in enumerate(columns)}
        return cls(np.array(list(columns.values()), np.float64).T, measures)

    @classmethod
    def of_scores(cls, expected: Sequence[float], found: Sequence[float]) -> Self:
        return cls(
            np.array([expected, found], np.float64).T,
            {"spearman": lambda rows: spearman(*rows.T), "pearson": lambda rows: pearson(*rows.T)},
        )

    def figures(self) -> dict[str, float]:
        return {name: measure(self.rows) for name, measure in self.measures.items()}

    def against(self, baseline: "Marks") -> dict[str, Difference]:
        """A paired bootstrap: both sides are measured on the same draws of the examples."""
        random, count = np.random.default_rng(0), len(self.rows)

        def gaps(drawn: NDArray[np.int64]) -> list[float]:
            ours, theirs = self.rows[drawn], baseline.rows[drawn]
            return [measure(ours) - measure(theirs) for measure in self.measures.values()]

        draws = [gaps(random.integers(count, size=count)) for _ in range(RESAMPLES)]
        lows, highs = np.quantile(draws, [0.025, 0.975], axis=0).tolist()
        found = map(Difference, gaps(np.arange(count)), lows, highs)
        return dict(zip(self.measures, found, strict=True))
