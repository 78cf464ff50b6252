"""A text's contextual token vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from galvan.engine.caller import current_caller
from galvan_core.support.arrays import Floats, Span
from galvan_core.support.errors import InvalidInputError


@dataclass(frozen=True)
class TokenVectors:
    text: str
    offsets: list[Span]
    """Each token's start and end in `text`, in code points."""
    vectors: Floats
    """One row for each token, as the model gives it. The rows are not normalised."""

    def span(self, start: int, end: int) -> Floats:
        """Return the mean vector of the tokens that overlap `text[start:end]`."""
        if not 0 <= start < end <= len(self.text):
            raise InvalidInputError(
                f"The span [{start}, {end}] must lie within its text's {len(self.text)} characters."
            )
        starts, ends = self._bounds
        first = np.searchsorted(ends, start, side="right")
        stop = np.searchsorted(starts, end, side="left")
        if first >= stop:
            raise InvalidInputError(f"The span [{start}, {end}] holds no token.")
        current_caller().memory.reserve(self.vectors[0].nbytes)
        return np.asarray((self._sums[stop] - self._sums[first]) / (stop - first), np.float32)

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        """The tokens' starts and their ends, neither of which ever falls: [2, tokens]."""
        offsets = np.array(self.offsets, np.int64).reshape(-1, 2)
        return np.ascontiguousarray(np.maximum.accumulate(offsets).T)

    @cached_property
    def _sums(self) -> NDArray[np.float64]:
        """Row n is the sum of the first n vectors, so a span of any length takes the same time."""
        current_caller().memory.reserve(2 * self.vectors.nbytes)
        tokens, width = self.vectors.shape
        sums = np.zeros((tokens + 1, width), np.float64)
        sums[1:] = self.vectors
        return np.cumsum(sums, axis=0, out=sums)
