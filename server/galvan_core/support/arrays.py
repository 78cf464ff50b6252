"""Types that every layer shares."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

Span = tuple[int, int]
"""A start and an exclusive end, in characters or in tokens."""
