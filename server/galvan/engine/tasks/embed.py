"""Texts to vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from galvan.engine.model import Model, Result, Truncate, size, truncated
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import InvalidInputError

IntegerType = Literal["int8", "uint8", "binary", "ubinary"]


@dataclass(frozen=True, kw_only=True)
class Embeddings(Result):
    vectors: Floats
    """One row a text, in input order."""

    def as_integers(self, kind: IntegerType) -> NDArray[np.integer[Any]]:
        """Smaller forms of unit vectors. Users store these, so the scale can never change."""
        if kind in ("binary", "ubinary"):
            unsigned = np.packbits(self.vectors > 0, axis=1).astype(np.int16)
        else:
            reach = min(1.0, 6 / np.sqrt(self.vectors.shape[1]))  # six times a typical component
            unsigned = np.round(np.clip(self.vectors / reach, -1, 1) * 127).astype(np.int16) + 128
        return unsigned.astype(np.uint8) if kind[0] == "u" else (unsigned - 128).astype(np.int8)


class Embedder(Model):
    kind = "embedder"

    @property
    def dimensions(self) -> int:
        return self.manifest.dimensions

    def embed(
        self,
        texts: Sequence[str],
        *,
        input_type: str | None = None,
        dimensions: int | None = None,
        normalize: bool = True,
        truncate: Truncate = True,
        max_tokens: int | None = None,
    ) -> Embeddings:
        """Embed texts as "document" (the default), "query" or another of the model's prompts."""
        if dimensions is not None and not 1 <= dimensions <= self.dimensions:
            raise InvalidInputError(
                f"dimensions must be 1 to {self.dimensions} for {self.name}, not {dimensions}."
            )
        name, inputs = self._encode(texts, input_type, truncate, max_tokens)
        vectors = self._rows(inputs)[:, :dimensions]
        return Embeddings(
            vectors=unit_length(vectors) if normalize else np.ascontiguousarray(vectors),
            prompt=name,
            tokens=size(inputs),
            truncated=truncated(inputs),
        )


def unit_length(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
