"""Adds a checkpoint's layers to a graph, in floating point or in int8."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

from galvan_core.bundle.architecture import INT8
from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.weights import Weights
from galvan_export.graph.builder import Graph
from galvan_export.quantization.smoothing import INPUT_LIMIT, quantize_weight

_ZERO_POINT = 128


class Layers:
    """The layers that have smoothing scales are computed in int8, and the others in `dtype`."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        dtype: DTypeLike = np.float32,
        smoothing_scales: Mapping[str, Floats] | None = None,
    ) -> None:
        self.graph = graph
        self.weights = weights
        self.dtype = np.dtype(dtype)
        self.projection_inputs: list[tuple[tuple[str, ...], str]] = []
        """For each call of `project`, its layers and the tensor that they read."""
        self._smoothing_scales = smoothing_scales or {}

    def lookup(self, ids: str, layer: str) -> str:
        return self.graph.op("Gather", self._tensor(f"{layer}.weight"), ids)

    def norm(self, rows: str, layer: str, epsilon: float) -> str:
        """ONNX computes the mean and the variance in float32, whatever the rows' type."""
        return self.graph.op("LayerNormalization", rows, *self.parameters(layer), epsilon=epsilon)

    def rms_norm(self, rows: str, layer: str, epsilon: float) -> str:
        """The squares would overflow float16, so this is computed in float32."""
        weight = self._tensor(f"{layer}.weight", np.float32)
        normed = self.graph.op("RMSNormalization", self.widen(rows), weight, epsilon=epsilon)
        return normed if self.dtype == np.float32 else self.graph.cast(normed, self.dtype)

    def widen(self, rows: str) -> str:
        return rows if self.dtype == np.float32 else self.graph.cast(rows, np.float32)

    def scalar(self, value: float) -> str:
        return self.graph.constant(value, self.dtype)

    def linear(self, rows: str, layer: str) -> str:
        return self.graph.op("Gemm", rows, *self.parameters(layer), transB=1)

    def project(self, rows: str, *layers: str) -> list[str]:
        """Apply several of the encoder's large layers to one input. Only these can be int8."""
        self.projection_inputs.append((layers, rows))
        if layers[0] not in self._smoothing_scales:
            return [self.linear(rows, layer) for layer in layers]
        quantized, token_scales = self._quantize_input(rows, layers[0])
        return [self._int8_linear(quantized, token_scales, layer) for layer in layers]

    def _quantize_input(self, rows: str, layer: str) -> tuple[str, str]:
        """Each token gets its own scale, so that no input's result depends on its batch."""
        graph = self.graph
        gain = graph.weight(f"{INT8}/{layer}.gain", lambda: 1 / self._smoothing_scales[layer])
        rows = graph.op("Mul", rows, gain)
        absolute_max = graph.op("ReduceMax", graph.op("Abs", rows), graph.constant([1]))
        absolute_max = graph.op("Max", absolute_max, graph.constant(1e-12, np.float32))
        step = graph.constant(1 / INPUT_LIMIT, np.float32)
        token_scales = graph.op("Mul", absolute_max, step)  # [tokens, 1]
        flat_scales = graph.reshape(token_scales, -1)
        zero_point = graph.constant(_ZERO_POINT, np.uint8)
        zero_points = graph.op("Expand", zero_point, graph.op("Shape", flat_scales))
        return graph.op("QuantizeLinear", rows, flat_scales, zero_points, axis=0), token_scales

    def _int8_linear(self, quantized: str, token_scales: str, layer: str) -> str:
        graph = self.graph
        weight, weight_scales = quantize_weight(
            self.weights[f"{layer}.weight"], self._smoothing_scales[layer]
        )
        product = graph.op(
            "MatMulIntegerToFloat",
            quantized,
            graph.weight(f"{INT8}/{layer}.weight", lambda: weight.T),
            graph.constant(1, np.float32),
            graph.weight(f"{INT8}/{layer}.scale", lambda: weight_scales[:, 0]),
            graph.constant(_ZERO_POINT, np.uint8),
            domain="com.microsoft",
        )
        product = graph.op("Mul", product, token_scales)
        if f"{layer}.bias" not in self.weights:
            return product
        return graph.op("Add", product, self._tensor(f"{layer}.bias"))

    def parameters(self, layer: str) -> list[str]:
        parameters = [self._tensor(f"{layer}.weight")]
        if f"{layer}.bias" in self.weights:
            parameters.append(self._tensor(f"{layer}.bias"))
        return parameters

    def _tensor(self, name: str, dtype: DTypeLike | None = None) -> str:
        stored = np.dtype(dtype or self.dtype)
        return self.graph.weight(f"{stored}/{name}", lambda: np.asarray(self.weights[name], stored))
