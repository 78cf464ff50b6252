"""A query and documents to relevance scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from galvan.engine.model import Model, Result, Truncate, side_of, sigmoid, truncated
from galvan_export.weights import Floats


@dataclass(frozen=True, kw_only=True)
class Ranking(Result):
    logits: Floats
    """The model's raw score for each document, in input order."""

    @property
    def scores(self) -> Floats:
        """Each document's score from 0 to 1, in input order."""
        return sigmoid(self.logits)

    @property
    def order(self) -> list[int]:
        """The documents' positions, best first."""
        # By logit, because high scores all round to 1.
        return [int(index) for index in np.argsort(-self.logits, kind="stable")]


class Reranker(Model):
    kind = "reranker"

    def rerank(
        self,
        query: str,
        documents: Sequence[str],
        *,
        truncate: Truncate = True,
        max_document_tokens: int | None = None,
    ) -> Ranking:
        with self._tokenizing(documents):
            pairs = [(query, document) for document in documents]
            side = side_of(truncate)
            inputs = self.tokenizer.encode_pairs(pairs, side=side, limit=max_document_tokens)
        return Ranking(
            logits=self._run_rows(inputs, truncate)[:, 0],
            tokens=sum(map(len, inputs)),
            truncated=truncated(inputs),
        )
