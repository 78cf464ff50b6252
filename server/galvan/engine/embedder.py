"""Texts to vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from galvan.engine.model import Model, Result, Truncate, side_of, truncated
from galvan.errors import InvalidInputError
from galvan_export.weights import Floats


@dataclass(frozen=True, kw_only=True)
class Embeddings(Result):
    vectors: Floats
    """One row a text, in input order."""
    prompt: str | None
    """The name of the prompt that was put before the texts, if any."""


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
    ) -> Embeddings:
        """Embed texts as "document" (the default), "query" or another of the model's prompts."""
        if dimensions is not None and not 1 <= dimensions <= self.dimensions:
            raise InvalidInputError(
                f"dimensions must be 1 to {self.dimensions} for {self.name}, not {dimensions}."
            )
        name = self.prompt_name(input_type)
        with self._tokenizing(texts):
            prompt = self.manifest.prompts.get(name or "", "")
            inputs = self.tokenizer.encode(texts, prompt=prompt, side=side_of(truncate))
        vectors = self._run_rows(inputs, truncate)[:, :dimensions]
        return Embeddings(
            vectors=unit_length(vectors) if normalize else np.ascontiguousarray(vectors),
            prompt=name,
            tokens=sum(map(len, inputs)),
            truncated=truncated(inputs),
        )

    def prompt_name(self, input_type: str | None) -> str | None:
        prompts, wanted = self.manifest.prompts, input_type or "document"
        if wanted not in (*prompts, "query", "document"):
            known = ", ".join(sorted({*prompts, "query", "document"}))
            raise InvalidInputError(f"{self.name} has no prompt {wanted!r}. Use one of: {known}.")
        return next((n for n in (wanted, self.manifest.default_prompt) if n in prompts), None)


def unit_length(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
