"""Turns logits into scores."""

import numpy as np

from galvan_core.bundle.choices import Activation
from galvan_core.support.arrays import Floats


def activate(logits: Floats, activation: Activation) -> Floats:
    if activation == "softmax":
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)))
    if activation == "sigmoid":
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    return logits
