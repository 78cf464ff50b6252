"""Turns a SPLADE model's highest logits into its terms' weights."""

import numpy as np

from galvan_core.bundle.manifest import Sparse
from galvan_core.support.arrays import Floats


def term_weights(logits: Floats, settings: Sparse) -> Floats:
    """Neither activation ever falls, so applying it after the maximum changes nothing."""
    weights = np.log1p(np.maximum(logits, 0))
    return np.asarray(np.log1p(weights) if settings.activation == "log1p_relu" else weights)
