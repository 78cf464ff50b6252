"""Sparse embedding, as SPLADE does it: gives a text a weight for some terms of the vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from galvan.engine.caller import current_caller
from galvan.engine.model import Model, Result, Truncate, count_tokens, truncated_positions
from galvan_core.bundle.sparse import term_weights
from galvan_core.support.arrays import Floats

_BYTES_PER_TERM = 64  # This covers its index and its value, and two copies of their JSON.


@dataclass(frozen=True)
class SparseVector:
    indices: NDArray[np.int32]
    """The terms' token ids, in rising order."""
    values: Floats
    """Their weights, all above zero. Two vectors are compared by their dot product."""


@dataclass(frozen=True, kw_only=True)
class SparseEmbeddings(Result):
    vectors: list[SparseVector]
    """One for each text, in input order."""


class SparseEmbedder(Model):
    kind = "sparse embedder"

    def embed(
        self, texts: Sequence[str], *, input_type: str | None = None, truncate: Truncate = True
    ) -> SparseEmbeddings:
        """Embed texts as "document" (the default), "query" or another of the model's prompts."""
        prompt_name, inputs = self._encode(texts, input_type, truncate)
        return SparseEmbeddings(
            vectors=[self._sparse_vector(logits) for logits in self._run_in_parts(inputs)],
            prompt=prompt_name,
            tokens=count_tokens(inputs),
            truncated=truncated_positions(inputs),
        )

    def _sparse_vector(self, logits: Floats) -> SparseVector:
        settings = self.manifest.sparse
        assert settings
        indices = np.flatnonzero(logits > 0)
        if settings.max_terms and len(indices) > settings.max_terms:
            best_first = np.argsort(-logits[indices], kind="stable")
            indices = np.sort(indices[best_first[: settings.max_terms]])
        current_caller().memory.reserve(len(indices) * _BYTES_PER_TERM)
        return SparseVector(indices.astype(np.int32), term_weights(logits[indices], settings))
