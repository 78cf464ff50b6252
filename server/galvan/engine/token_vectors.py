"""A text's contextual token vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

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
        overlaps = (self._bounds[:, 0] < end) & (self._bounds[:, 1] > start)
        if not overlaps.any():
            raise InvalidInputError(f"The span [{start}, {end}] holds no token.")
        return np.asarray(self.vectors[overlaps].mean(axis=0))

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        return np.array(self.offsets, np.int64).reshape(-1, 2)
