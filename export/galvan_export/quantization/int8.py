"""int8 matrix products in which each token has its own scale, so no input depends on its batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.weights import Weights
from galvan_export.graph.builder import Graph, Layers

_SHARE = 0.4  # how much of the inputs' unevenness moves into the weights
_ROW_STEPS = 127
_WEIGHT_STEPS = 63  # AVX2 adds two products in 16 bits, which 8-bit weights would overflow


@dataclass(frozen=True)
class Smoothing:
    """Evens out a layer's input by dividing each channel by its spread; the weights undo that.

    A few channels are far larger than the rest, and would otherwise set every token's scale.
    """

    spread: Floats

    @classmethod
    def fit(cls, rows: Floats, weight: Floats) -> Self:
        """For sample inputs [tokens, inputs] to a weight [outputs, inputs]."""
        size, weight_size = (np.sqrt(np.square(m).mean(axis=0)) + 1e-6 for m in (rows, weight))
        # A channel that the sample left quiet may be loud in other text.
        size = np.maximum(size, np.median(size) / 2)
        return cls(size**_SHARE / weight_size ** (1 - _SHARE))

    def quantize(self, weight: Floats) -> tuple[NDArray[np.int8], Floats]:
        return _round(weight * self.spread, _WEIGHT_STEPS)

    def error(self, rows: Floats, weight: Floats) -> float:
        """The rounding error in the product, relative to how much the product varies."""
        steps, scales = _round(rows / self.spread, _ROW_STEPS)
        weight_steps, weight_scales = self.quantize(weight)
        exact = rows @ weight.T
        errors = (steps * scales) @ (weight_steps * weight_scales).T - exact
        lengths = np.linalg.norm(exact - exact.mean(axis=0), axis=1) + 1e-12
        return float(np.mean(np.linalg.norm(errors, axis=1) / lengths))


def _round(matrix: Floats, steps: int) -> tuple[NDArray[np.int8], Floats]:
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-12) / steps
    return np.round(matrix / scales).astype(np.int8), scales.astype(np.float32)


class Int8Layers(Layers):
    """Runs the layers that `plan` names in int8, and the others in float32."""

    def __init__(self, graph: Graph, weights: Weights, plan: Mapping[str, Smoothing]) -> None:
        super().__init__(graph, weights)
        self._plan = plan

    def project(self, rows: str, *layers: str) -> list[str]:
        if layers[0] not in self._plan:
            return super().project(rows, *layers)
        g, smoothing = self.graph, self._plan[layers[0]]
        gain = g.weight(f"int8/{layers[0]}.gain", lambda: 1 / smoothing.spread)
        rows = g.op("Mul", rows, gain)
        reach = g.op("ReduceMax", g.op("Abs", rows), g.constant([1]))  # [tokens, 1]
        reach = g.op("Max", reach, g.constant(1e-12, np.float32))
        scales = g.op("Mul", reach, g.constant(1 / _ROW_STEPS, np.float32))
        flat = g.reshape(scales, -1)
        zeros = g.op("Expand", g.constant(128, np.uint8), g.op("Shape", flat))
        steps = g.op("QuantizeLinear", rows, flat, zeros, axis=0)
        return [self._product(steps, scales, layer, smoothing) for layer in layers]

    def _product(self, steps: str, scales: str, layer: str, smoothing: Smoothing) -> str:
        g, weight = self.graph, self.weights[f"{layer}.weight"]
        weight_steps, weight_scales = smoothing.quantize(weight)
        product = g.op(
            "MatMulIntegerToFloat",
            steps,
            g.weight(f"int8/{layer}.weight", lambda: weight_steps.T),
            g.constant(1, np.float32),
            g.weight(f"int8/{layer}.scale", lambda: weight_scales[:, 0]),
            g.constant(128, np.uint8),
            domain="com.microsoft",
        )
        product, bias = g.op("Mul", product, scales), f"{layer}.bias"
        return g.op("Add", product, self.tensor(bias)) if bias in self.weights else product
