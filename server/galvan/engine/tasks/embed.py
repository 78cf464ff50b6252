"""Embedding: turns each text into one vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from galvan.engine.model import Model, Result, Truncate, count_tokens, truncated_positions
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import InvalidInputError

IntegerType = Literal["int8", "uint8", "binary", "ubinary"]


@dataclass(frozen=True, kw_only=True)
class Embeddings(Result):
    vectors: Floats
    """One row for each text, in input order."""

    def as_integers(self, kind: IntegerType) -> NDArray[np.integer[Any]]:
        """Return unit vectors in a smaller form. Users store these, so the scale is fixed."""
        if kind in ("binary", "ubinary"):
            unsigned = np.packbits(self.vectors > 0, axis=1).astype(np.int16)
        else:
            # The range is six times the size of a typical component.
            absolute_max = min(1.0, 6 / np.sqrt(self.vectors.shape[1]))
            scaled = np.clip(self.vectors / absolute_max, -1, 1) * 127
            unsigned = np.round(scaled).astype(np.int16) + 128
        if kind in ("uint8", "ubinary"):
            return unsigned.astype(np.uint8)
        return (unsigned - 128).astype(np.int8)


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
        self._check_dimensions(dimensions)
        prompt_name, inputs = self._encode(texts, input_type, truncate, max_tokens)
        vectors = self._run_pooled(inputs)[:, :dimensions]
        return Embeddings(
            vectors=unit_length(vectors) if normalize else np.ascontiguousarray(vectors),
            prompt=prompt_name,
            tokens=count_tokens(inputs),
            truncated=truncated_positions(inputs),
        )

    def _check_dimensions(self, dimensions: int | None) -> None:
        if dimensions is not None and not 1 <= dimensions <= self.dimensions:
            raise InvalidInputError(
                f"dimensions must be 1 to {self.dimensions} for {self.name}, not {dimensions}."
            )

    def _embed_documents(
        self, texts: Sequence[str], token_ids: Mapping[str, list[int]]
    ) -> Embeddings:
        prompt_name, inputs = self._encode(texts, "document", truncate=True, known_ids=token_ids)
        return Embeddings(
            vectors=unit_length(self._run_pooled(inputs)),
            prompt=prompt_name,
            tokens=count_tokens(inputs),
            truncated=truncated_positions(inputs),
        )


def embed_documents(
    embedder: Embedder, texts: Sequence[str], token_ids: Mapping[str, list[int]]
) -> Embeddings:
    """Embed documents. Those in `token_ids`, with their prompt, are not tokenised again."""
    return embedder._embed_documents(texts, token_ids)


def unit_length(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
