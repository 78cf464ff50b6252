"""Sequence classification: gives a text, or a pair of texts, a score for each label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from galvan.engine.activations import activate
from galvan.engine.caller import current_caller
from galvan.engine.model import (
    Model,
    Result,
    Truncate,
    count_tokens,
    truncated_positions,
    truncation_side,
)
from galvan_core.bundle.choices import Activation, Side
from galvan_core.bundle.templates import encode_pairs
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.support.errors import InvalidInputError

_LABEL_BYTES = 130  # Each input gets every label, and a model may have thousands.


@dataclass(frozen=True)
class Label:
    label: str
    score: float


@dataclass(frozen=True, kw_only=True)
class Classes(Result):
    labels: list[list[Label]]
    """For each input, every label, best first."""


class SequenceModel(Model):
    """A model whose head scores a whole input: a classifier or a reranker."""

    kind = "classifier or reranker"

    def classify(
        self,
        inputs: Sequence[str | tuple[str, str]],
        *,
        truncate: Truncate = True,
        activation: Activation | None = None,
    ) -> Classes:
        """Scores are a softmax, or sigmoids where the model has one label or allows several."""
        with self._tokenizing(inputs):
            encoded = self._encode_texts_and_pairs(inputs, truncation_side(truncate))
        self._check_truncation(encoded, truncate)
        logits = self._run_pooled(encoded)
        scores = activate(logits, activation or self.manifest.activation)
        names = self.manifest.labels
        current_caller().memory.reserve(logits.size * _LABEL_BYTES)
        labels = []
        for row, order in zip(scores, np.argsort(-logits, kind="stable"), strict=True):
            labels.append([Label(names[index], float(row[index])) for index in order])
        return Classes(
            labels=labels, tokens=count_tokens(encoded), truncated=truncated_positions(encoded)
        )

    def _encode_texts_and_pairs(
        self, inputs: Sequence[str | tuple[str, str]], side: Side | None
    ) -> list[Tokens]:
        texts = [item for item in inputs if isinstance(item, str)]
        pairs = [item for item in inputs if not isinstance(item, str)]
        if texts and self.manifest.template:
            raise InvalidInputError(f"{self.name} scores only pairs of a query and a document.")
        encoded_texts = iter(self.tokenizer.encode(texts, side=side))
        encoded_pairs = iter(encode_pairs(self.tokenizer, pairs, side=side))
        return [next(encoded_texts if isinstance(item, str) else encoded_pairs) for item in inputs]


class Classifier(SequenceModel):
    kind = "classifier"
