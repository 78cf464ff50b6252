"""Memory for the kernels: aligned arrays, and a bundle's tensors read with their bounds checked."""

import math
import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from galvan_core.bundle.architecture import StoredTensor

_CACHE_LINE = 64
_HUGE_PAGE = 2 * 2**20
_CHUNK_BYTES = 16 * _HUGE_PAGE

Shape = tuple[int | None, ...]
"""None stands for a size that can be anything."""


def aligned_bytes(count: int, alignment: int = _CACHE_LINE) -> NDArray[np.uint8]:
    """Return zeros that take memory only once they are written."""
    buffer = np.zeros(count + alignment, np.uint8)
    start = -buffer.ctypes.data % alignment
    return buffer[start : start + count]


class WeightMemory:
    """Reads a weight file, and holds the arrays that are made from it. Damage is a ValueError."""

    def __init__(self, path: Path, tensors: Mapping[str, StoredTensor]) -> None:
        self._path = path
        self._tensors = tensors
        with path.open("rb") as file:
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._free = aligned_bytes(0)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def map(self, name: str, dtype: DTypeLike, shape: Shape) -> NDArray[Any]:
        """Return a tensor in place. Only the pages that are read take memory."""
        tensor = self._checked(name, dtype, shape)
        values = np.frombuffer(self._mapping, dtype, math.prod(tensor.shape), tensor.offset)
        return values.reshape(tensor.shape)

    def read(self, name: str, dtype: DTypeLike, shape: Shape) -> NDArray[Any]:
        """Return a copy of a tensor. Unlike mapped pages, it is gone once it has been packed."""
        tensor = self._checked(name, dtype, shape)
        values = np.fromfile(self._path, dtype, math.prod(tensor.shape), offset=tensor.offset)
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds numbers that are not finite")
        return values.reshape(tensor.shape)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an aligned array. Arrays lie end to end in large chunks, which get huge pages."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self._free):
            self._free = aligned_bytes(max(size, _CHUNK_BYTES), _HUGE_PAGE)
        array = self._free[:size].view(dtype).reshape(shape)
        self._free = self._free[size + -size % _CACHE_LINE :]
        return array

    def _checked(self, name: str, dtype: DTypeLike, shape: Shape) -> StoredTensor:
        if name not in self._tensors:
            raise ValueError(f"it has no tensor {name}")
        tensor = self._tensors[name]
        element = np.dtype(dtype)
        sizes_fit = len(tensor.shape) == len(shape) and all(
            size > 0 and wanted in (None, size)
            for size, wanted in zip(tensor.shape, shape, strict=True)
        )
        if tensor.dtype != element.name or not sizes_fit:
            raise ValueError(
                f"{name} is {tensor.dtype} {tensor.shape}, which does not fit the model"
            )
        end = tensor.offset + math.prod(tensor.shape) * element.itemsize
        if tensor.offset < 0 or tensor.offset % element.itemsize or end > len(self._mapping):
            raise ValueError(f"{name} does not lie within {self._path.name}")
        return tensor
