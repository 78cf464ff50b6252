"""A text, or a pair of texts, to a score for each label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from galvan.engine.activations import Activation, activate
from galvan.engine.model import Model, Result, Truncate, side_of, size, truncated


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
            side, tokenizer = side_of(truncate), self.tokenizer
            texts = iter(tokenizer.encode([x for x in inputs if isinstance(x, str)], side=side))
            pairs = [x for x in inputs if not isinstance(x, str)]
            joined = iter(tokenizer.encode_pairs(pairs, side=side))
            encoded = [next(texts if isinstance(x, str) else joined) for x in inputs]
        logits = self._rows(self._checked(encoded, truncate))
        scores, names = (
            activate(logits, activation or self.manifest.activation),
            self.manifest.labels,
        )
        labels = [
            [Label(names[index], float(row[index])) for index in order]
            for row, order in zip(scores, np.argsort(-logits, kind="stable"), strict=True)
        ]
        return Classes(labels=labels, tokens=size(encoded), truncated=truncated(encoded))


class Classifier(SequenceModel):
    kind = "classifier"
