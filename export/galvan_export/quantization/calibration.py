"""Learns from sample inputs how each layer is best quantised, and how much that harms it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.weights import Weights
from galvan_export.quantization.smoothing import fit_smoothing_scales, quantization_error

_SAMPLE_TOKENS = 2048
_ERROR_TOKENS = 128

LayerInputs = list[tuple[tuple[str, ...], Floats]]
"""For one batch, each group of layers with its input, of shape [tokens, channels]."""


@dataclass(frozen=True)
class LayerGroup:
    """Layers that read one input, and so are quantised together."""

    layers: tuple[str, ...]
    smoothing_scales: Floats
    error: float


def calibrate(weights: Weights, batches: Iterable[LayerInputs], tokens: int) -> list[LayerGroup]:
    """Return every group, with the largest error first. The batches hold `tokens` in all."""
    random = np.random.default_rng(0)
    # A group can come up more than once in a batch, because ALBERT's layers share weights.
    samples: dict[tuple[str, ...], list[Floats]] = defaultdict(list)
    for batch in batches:
        batch_tokens = len(batch[0][1])
        is_sampled = random.random(batch_tokens) < _SAMPLE_TOKENS / tokens
        for layers, rows in batch:
            samples[layers].append(rows[is_sampled])

    groups = []
    for layers, parts in samples.items():
        rows = np.concatenate(parts)
        weight = np.concatenate([weights[f"{layer}.weight"] for layer in layers])
        scales = fit_smoothing_scales(rows, weight)
        error = quantization_error(random.permutation(rows)[:_ERROR_TOKENS], weight, scales)
        groups.append(LayerGroup(layers, scales, error))
    return sorted(groups, key=lambda group: -group.error)
