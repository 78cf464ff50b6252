"""Embedding with a static model. A lookup costs less than a queue or a cache, so it has neither."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from galvan.engine.caller import current_caller
from galvan.engine.model import Truncate, truncation_side
from galvan.engine.scheduler import Priority
from galvan.engine.tasks.embed import Embedder, Embeddings, unit_length
from galvan.engine.workers import GraphOutput
from galvan_core.bundle.static_tokenizer import PackedTokens, StaticTokenizer
from galvan_core.runtime.static.runtime import StaticSession
from galvan_core.support.errors import InvalidInputError, TooLongError


class StaticEmbedder(Embedder):
    session: StaticSession

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._static_tokenizer = StaticTokenizer(self.tokenizer)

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
        """Embed texts as any embedder does. One with no known token gets a vector of zeros."""
        self._check_dimensions(dimensions)
        if isinstance(texts, str):
            raise InvalidInputError("Give a list of texts, not one string.")
        self._workers.check_capacity(Priority.BACKGROUND)  # This fails only on a closed engine.
        prompt_name, prompt = self.prompt(input_type)
        known_prompts = self._known_prompts(input_type)
        batches = self._static_tokenizer.encode(
            texts,
            prompt=prompt,
            known_prompts=known_prompts,
            side=truncation_side(truncate),
            limit=max_tokens,
        )
        caller = current_caller()
        caller.memory.reserve(3 * len(texts) * self.dimensions * 4)  # A reply makes two copies.
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        is_shortened = dimensions not in (None, self.dimensions)
        done = 0
        tokens = 0
        truncated: list[int] = []
        started_at = time.perf_counter()
        with self._lease():
            for batch in batches:
                tokens += int((batch.ends - batch.starts).sum())
                caller.check_size(tokens)
                truncated += self._truncated(batch, done, truncate)
                rows = vectors[done : done + len(batch)]
                self.session.look_up(batch, rows, normalize=normalize, lone=True)
                done += len(batch)
        self._workers.record(len(texts), tokens, time.perf_counter() - started_at)
        if is_shortened:
            shortened = vectors[:, :dimensions]
            vectors = unit_length(shortened) if normalize else np.ascontiguousarray(shortened)
        if all(text.startswith(known_prompts) for text in texts):
            prompt_name = None
        return Embeddings(vectors=vectors, prompt=prompt_name, tokens=tokens, truncated=truncated)

    def _truncated(self, batch: PackedTokens, first: int, truncate: Truncate) -> list[int]:
        positions: list[int] = (np.flatnonzero(batch.is_truncated) + first).tolist()
        if positions and not truncate:
            raise TooLongError(
                f"Input {positions[0]} is too long for the {self.manifest.max_length} tokens that "
                f"{self.name} reads. Shorten it, or allow truncation."
            )
        return positions

    def _embed_documents(
        self, texts: Sequence[str], token_ids: Mapping[str, list[int]]
    ) -> Embeddings:
        """A store holds only unit vectors, and keywords can still find a text of unknown tokens."""
        result = self.embed(texts, input_type="document")
        has_direction = result.vectors.any(axis=1, keepdims=True)
        diagonal = np.float32(self.dimensions**-0.5)
        return replace(result, vectors=np.where(has_direction, result.vectors, diagonal))

    def _layer_output(self, layer: int) -> GraphOutput:
        raise InvalidInputError(f"{self.name} is a static model, so its tokens have no context.")
