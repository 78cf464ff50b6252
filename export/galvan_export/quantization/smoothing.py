"""The arithmetic of int8, with the smoothing of SmoothQuant (Xiao et al. 2023).

A few channels of a layer's input are far larger than the rest, and would set every token's scale.
Each channel is therefore divided by a smoothing scale, and the weights are multiplied by it.
"""

import numpy as np
from numpy.typing import NDArray

from galvan_core.support.arrays import Floats

INPUT_LIMIT = 127
WEIGHT_LIMIT = 63  # AVX2 adds two products in 16 bits, which 8-bit weights would overflow.
_MIGRATION_STRENGTH = 0.4  # This much of the inputs' unevenness moves into the weights.


def fit_smoothing_scales(rows: Floats, weight: Floats) -> Floats:
    """Return each channel's scale, from rows [tokens, inputs] and a weight [outputs, inputs]."""
    input_size = _column_sizes(rows)
    # A channel that is small in the sample may be large in other text.
    input_size = np.maximum(input_size, np.median(input_size) / 2)
    weight_size = _column_sizes(weight)
    return np.asarray(input_size**_MIGRATION_STRENGTH / weight_size ** (1 - _MIGRATION_STRENGTH))


def quantize_weight(
    weight: Floats, smoothing_scales: Floats, *, full: bool = False
) -> tuple[NDArray[np.int8], Floats]:
    """Return the quantised values, in 7 bits or the `full` 8, and each output's scale."""
    return _quantize_rows(weight * smoothing_scales, INPUT_LIMIT if full else WEIGHT_LIMIT)


def quantization_error(rows: Floats, weight: Floats, smoothing_scales: Floats) -> float:
    """Return the rounding error in the layer's output, relative to how much that output varies."""
    inputs, input_scales = _quantize_rows(rows / smoothing_scales, INPUT_LIMIT)
    weights, weight_scales = quantize_weight(weight, smoothing_scales)
    exact = rows @ weight.T
    errors = (inputs * input_scales) @ (weights * weight_scales).T - exact
    variation = np.linalg.norm(exact - exact.mean(axis=0), axis=1) + 1e-12
    return float(np.mean(np.linalg.norm(errors, axis=1) / variation))


def _column_sizes(matrix: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(matrix).mean(axis=0)) + 1e-6)


def _quantize_rows(matrix: Floats, limit: int) -> tuple[NDArray[np.int8], Floats]:
    absolute_max = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-12)
    scales = absolute_max / limit
    return np.round(matrix / scales).astype(np.int8), scales.astype(np.float32)
