"""Logits to scores."""

from typing import Literal

import numpy as np

from galvan_core.support.arrays import Floats

Activation = Literal["softmax", "sigmoid", "identity"]


def activate(logits: Floats, activation: Activation) -> Floats:
    if activation == "softmax":
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)))
    if activation == "sigmoid":
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    return logits
