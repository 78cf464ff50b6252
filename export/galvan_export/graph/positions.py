"""The tables that tell attention where tokens stand, which both runtimes read.

A table by distance has an entry for each key's position minus its query's, from minus the length
limit up to the limit.
"""

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.architecture import DisentangledAttention, TransformerLayer
from galvan_core.support.arrays import Floats


def rope_cos_and_sin(
    layer: TransformerLayer, head_width: int, length: int
) -> tuple[Floats, Floats]:
    """Each is [length, head width / 2]."""
    assert layer.rope_theta
    # Each step is rounded to float32, because the model was trained with that rounding.
    exponents = np.arange(0, head_width, 2, dtype=np.float32) / head_width
    frequencies = 1 / (layer.rope_theta ** exponents.astype(np.float64)).astype(np.float32)
    magnitude = 1.0
    if layer.rope_scaling:
        frequencies = (frequencies / np.array(layer.rope_scaling.divisors)).astype(np.float32)
        magnitude = layer.rope_scaling.magnitude
    angles = np.outer(np.arange(length, dtype=np.float32), frequencies)
    return np.cos(angles) * magnitude, np.sin(angles) * magnitude


def learned_bias(bucket_biases: Floats, max_length: int) -> Floats:
    """Spread MPNet's [buckets, heads] over the distances: [heads, distances]."""
    distances = _distances(max_length)
    size = np.abs(distances)
    # Each direction has 16 buckets. Eight hold one distance each, and the others widen by a factor
    # of root 2 up to a distance of 128.
    wide_buckets = np.floor(np.log2(np.maximum(size, 1) ** 2)).astype(np.int64) + 2
    buckets = np.where(size < 8, size, np.minimum(wide_buckets, 15)) + 16 * (distances > 0)
    return np.asarray(bucket_biases[buckets].T)


def alibi(heads: int, max_length: int) -> Floats:
    """Return the bias of ALiBi (Press et al. 2022): [heads, distances]."""
    # The slopes fall evenly to 2^-8 over a power of two of heads. Further heads go in between.
    whole = 2 ** (heads.bit_length() - 1)
    steps = np.concatenate([np.arange(whole) + 1, np.arange(heads - whole) + 0.5])
    slopes = 2 ** (-8 * steps / whole)
    return np.outer(-slopes, np.abs(_distances(max_length))).astype(np.float32)


def position_buckets(attention: DisentangledAttention, max_length: int) -> NDArray[np.int32]:
    """Return DeBERTa's bucket for each distance. They fall as the key moves on past the query."""
    distances = _distances(max_length)
    size = np.abs(distances)
    if attention.max_distance:
        exact = attention.span // 2  # Up to here, each distance has a bucket to itself.
        ratios = np.maximum(size, exact).astype(np.float32) / exact
        shares = np.log(ratios) / np.log(np.float32((attention.max_distance - 1) / exact))
        size = np.where(size <= exact, size, exact + np.ceil(shares * (exact - 1)))
    buckets = attention.span - np.sign(distances) * size
    return np.asarray(np.clip(buckets, 0, 2 * attention.span - 1), np.int32)


def _distances(max_length: int) -> NDArray[np.int64]:
    return np.arange(-max_length, max_length + 1)
