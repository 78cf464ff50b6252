"""Packs a bundle's linear layers and norms into the layouts that galvan.h describes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.architecture import FULL_INT8, INT8
from galvan_core.runtime.native.library import ffi, library
from galvan_core.runtime.native.memory import WeightMemory
from galvan_core.support.arrays import Floats

Fields = dict[str, Any]
"""The fields of a C struct. Those that are left out are zero."""

_CELL_BYTES = 4
# A longer sum of int8 products could overflow 32 bits.
_MAX_INT8_INPUTS = 2**16


class Packer:
    """Owns the packed arrays, so it must live as long as the structs that point to them."""

    def __init__(self, memory: WeightMemory, int8_prefix: str) -> None:
        self._memory = memory
        self._int8_prefix = int8_prefix
        self._strip: int = library().STRIP
        self._arrays: list[NDArray[Any]] = []
        self._linears: dict[object, Fields] = {}

    def pointer(self, array: NDArray[Any]) -> Any:
        self._arrays.append(array)
        return ffi.cast("void *", array.ctypes.data)

    def norm(self, name: str | None, width: int, epsilon: float) -> Fields:
        if name is None:
            return {}
        weight = self._memory.read(f"float32/{name}.weight", np.float32, (width,))
        bias = self._bias(name, width)
        return {"weight": self.vector(weight), "bias": self.vector(bias), "epsilon": epsilon}

    def linear(
        self, names: Sequence[str], inputs: int, outputs: int | None = None, half: int | None = None
    ) -> Fields:
        """Pack layers that read one input as one. `half` keeps only that half of the outputs."""
        key = (tuple(names), inputs, outputs, half)  # ALBERT's layers share their weights.
        if key not in self._linears:
            self._linears[key] = self._pack_linear(names, inputs, half)
        linear = self._linears[key]
        if outputs not in (None, linear["outputs"]):
            raise ValueError(f"{names[0]} has {linear['outputs']} outputs, not {outputs}")
        return linear

    def matrix(self, weight: Floats) -> Fields:
        """Pack a float32 weight [outputs, inputs] as a linear layer with no bias."""
        outputs, inputs = weight.shape
        weights = self._strips(weight)
        bias = self.vector(np.zeros(outputs))
        return {"inputs": inputs, "outputs": outputs, "weights": weights, "bias": bias}

    def _pack_linear(self, names: Sequence[str], inputs: int, half: int | None) -> Fields:
        is_int8 = f"{self._int8_prefix}/{names[0]}.weight" in self._memory
        read = self._read_int8 if is_int8 else self._read_float32
        parts = [read(name, inputs) for name in names]
        weight, bias, scales = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        if half is not None:
            weight, bias, scales = (np.split(array, 2)[half] for array in (weight, bias, scales))
        linear = {
            "inputs": inputs,
            "outputs": len(weight),
            "weights": self._strips(weight),
            "bias": self.vector(bias),
        }
        if is_int8:
            gains = self._memory.read(f"{INT8}/{names[0]}.gain", np.float32, (inputs,))
            linear["input_gains"] = self.vector(gains)
            linear["weight_scales"] = self.vector(scales)
            linear["weight_sums"] = self.vector(weight.sum(axis=1, dtype=np.int32) * scales)
        return linear

    def _read_float32(self, name: str, inputs: int) -> tuple[NDArray[Any], Floats, Floats]:
        """Return the weight [outputs, inputs], the bias, and each output's scale."""
        weight = self._memory.read(f"float32/{name}.weight", np.float32, (None, inputs))
        return weight, self._bias(name, len(weight)), np.ones(len(weight), np.float32)

    def _read_int8(self, name: str, inputs: int) -> tuple[NDArray[Any], Floats, Floats]:
        if inputs > _MAX_INT8_INPUTS:
            raise ValueError(f"{name} has too many inputs for int8")
        prefix = self._int8_prefix
        weight = self._memory.read(f"{prefix}/{name}.weight", np.int8, (inputs, None)).T
        scales = self._memory.read(f"{prefix}/{name}.scale", np.float32, (len(weight),))
        return weight, self._bias(name, len(weight)), scales

    def _bias(self, name: str, width: int) -> Floats:
        if f"float32/{name}.bias" not in self._memory:
            return np.zeros(width, np.float32)
        return self._memory.read(f"float32/{name}.bias", np.float32, (width,))

    def vector(self, values: NDArray[Any], extra_strips: int = 0) -> Any:
        size = _round_up(len(values), self._strip) + extra_strips * self._strip
        padded = self._memory.zeros((size,), np.float32)
        padded[: len(values)] = values
        return self.pointer(padded)

    def _strips(self, weight: NDArray[Any]) -> Any:
        """Pack a weight [outputs, inputs] as [strips, cells, strip], with 32 bits to a cell."""
        outputs, inputs = weight.shape
        cell_inputs = _CELL_BYTES // weight.itemsize
        shape = (_round_up(outputs, self._strip), _round_up(inputs, cell_inputs))
        padded = np.zeros(shape, weight.dtype)
        padded[:outputs, :inputs] = weight
        cells = padded.view(np.int32)  # [outputs, cells]
        by_strip = cells.reshape(-1, self._strip, cells.shape[1]).transpose(0, 2, 1)
        packed = self._memory.zeros(by_strip.shape, np.int32)
        packed[:] = by_strip
        return self.pointer(packed)


def int8_prefix(tensor_names: Sequence[str], weight_bits: int) -> str:
    """Choose the bundle's 8-bit weights, if it has them and the kernels can use them."""
    has_full = any(name.startswith(f"{FULL_INT8}/") for name in tensor_names)
    return FULL_INT8 if has_full and weight_bits == 8 else INT8


def _round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple
