"""A static model's table, which a bundle keeps in its weight file as safetensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from galvan_core.bundle.manifest import WEIGHTS, damaged
from galvan_core.support.arrays import Floats


@dataclass(frozen=True)
class Table:
    """Token `id` has the vector `weights[id] * values[rows[id]]`."""

    values: NDArray[np.float32] | NDArray[np.int8]
    rows: NDArray[np.int32]
    weights: Floats

    def __post_init__(self) -> None:
        # The kernel trusts all of this.
        values, rows, weights = self.values, self.rows, self.weights
        if values.ndim != 2 or not values.size or values.dtype not in (np.float32, np.int8):
            raise ValueError("the table is not a matrix of float32 or int8")
        if rows.ndim != 1 or rows.shape != weights.shape:
            raise ValueError("the tokens' rows and weights differ in number")
        if rows.dtype != np.int32 or weights.dtype != np.float32:
            raise ValueError("the tokens' rows are not int32, or their weights not float32")
        if rows.min() < 0 or rows.max() >= len(values):
            raise ValueError("a token is mapped to a row that the table lacks")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls(**load_file(folder / WEIGHTS))
        except (OSError, SafetensorError, TypeError, ValueError) as error:
            raise damaged(folder, error) from error

    def save(self, folder: Path) -> None:
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in vars(self).items()}
        save_file(tensors, folder / WEIGHTS)
        (folder / WEIGHTS).chmod(0o644)  # safetensors writes a private file.

    def mean(self, ids: NDArray[np.int32]) -> Floats:
        """Return the mean of the tokens' vectors, or zeros if there are no tokens."""
        total = np.einsum("t,tw->w", self.weights[ids], self.values[self.rows[ids]])
        return np.asarray(total / max(len(ids), 1), np.float32)
