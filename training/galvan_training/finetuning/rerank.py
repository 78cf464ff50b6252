"""A query and a document, read together, to one score."""

import random
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from sentence_transformers import CrossEncoder, CrossEncoderTrainer, CrossEncoderTrainingArguments
from sentence_transformers.base.modules import Transformer
from sentence_transformers.cross_encoder import losses
from transformers import AutoModelForSequenceClassification, Trainer

from galvan import defaults
from galvan.evaluation.comparison import RERANKED
from galvan.evaluation.marks import Marks
from galvan_core.support.errors import InvalidInputError
from galvan_training.finetuning import mining
from galvan_training.finetuning.heads import save_with_head
from galvan_training.finetuning.optimizing import optimizers
from galvan_training.finetuning.padding import run_by_length
from galvan_training.finetuning.search_task import SearchTask, without_card
from galvan_training.finetuning.searches import Searches, SearchSettings
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import Data, once
from galvan_training.loop import Run

_CERTAIN = 100.0  # ListNet takes a softmax of its labels, and 1 would leave the answer a share


class RerankSettings(SearchSettings):
    learning_rate: PositiveFloat = 3e-5
    batch_size: PositiveInt = 8
    """Lists; or pairs, with the binary loss."""
    loss: Literal["listwise", "binary"] | None = None
    most_held_out: PositiveInt = 200
    candidates: PositiveInt = 10
    """Hits that are reranked for each held-out query, beside its answers."""
    keep: Path | None = None
    """A folder that keeps the embedded corpus, for later runs and for `galvan eval`."""


class Rerank(SearchTask[RerankSettings]):
    settings_class = RerankSettings
    usual_epochs = 1

    def read(self, data: Data) -> None:
        super().read(data)
        self._listwise = self.searches is not None and self.settings.loss != "binary"
        if self.searches is None:
            if self.settings.loss == "listwise" or self.settings.negatives:
                raise InvalidInputError("Scored pairs take the binary loss, and no --negatives.")
            self.method = "scored pairs: binary cross-entropy, on scores scaled from 0 to 1"
            return
        self._count = self.negatives(self.searches, 3)
        if not self._count:
            raise InvalidInputError("A reranker needs --negatives 1 or more.")
        loss = "a softmax over each list" if self._listwise else "binary cross-entropy"
        self.method = f"{self.searches.shape}: {loss}, with negatives ({self._count} an answer)"

    def prepare(self, start: Start, run: Run) -> None:
        self._load(start)
        if (searches := self.searches) is None:
            firsts, seconds, scores = zip(*self.training, strict=True)
            scaled = (np.array(scores) - min(scores)) / (np.ptp(scores) or 1)
            return self.use({"query": firsts, "document": seconds, "label": scaled.tolist()})
        hits = once(run, "hits", lambda: self._search(searches))
        self._candidates = [
            # Sorted, so that scores which tie say nothing of which is the answer.
            sorted({*found[: self.settings.candidates], *query.positives})
            for query, found in zip(searches.held, hits[len(searches.training) :], strict=True)
        ]
        lists = self._lists(searches, hits)
        rows: list[tuple[str, Any, Any]]
        if self._listwise:
            rows = [(q, texts, [_CERTAIN] + [0.0] * (len(texts) - 1)) for q, texts in lists]
        else:
            rows = [(q, text, float(not i)) for q, texts in lists for i, text in enumerate(texts)]
        columns = zip(*rows, strict=True)
        return self.use(dict(zip(("query", "document", "label"), columns, strict=True)))

    def _load(self, start: Start) -> None:
        one_score = {"id2label": {0: "LABEL_0"}, "label2id": {"LABEL_0": 0}, "problem_type": None}
        self.start = start
        with start.loading():
            module = Transformer(
                start.folder,
                transformer_task="sequence-classification",
                model_kwargs={"ignore_mismatched_sizes": True},
                config_kwargs={"num_labels": 1},
            )
        # Loaded again, because only transformers tells which weights are new.
        module.model, module.processor = start.with_head(
            AutoModelForSequenceClassification, **one_score
        )
        module.model.config.galvan_task = "rerank"
        self.model: Any = CrossEncoder(modules=[module], device="cpu")
        run_by_length(self.model, "scores")

    def _search(self, searches: Searches) -> list[list[str]]:
        settings, queries = self.settings, [*searches.training, *searches.held]
        if all(len(query.negatives) >= self._count for query in queries):
            return [query.negatives for query in queries]
        depth = max(RERANKED, 2 * self._count, settings.candidates)
        retriever = settings.retriever or defaults.EMBEDDER
        return mining.hybrid_hits(searches, retriever, depth, settings.keep, settings)

    def _lists(self, searches: Searches, hits: list[list[str]]) -> list[tuple[str, list[str]]]:
        """Each answer, and after it negatives drawn from the hits that a reranker will meet."""
        draw, others, lists = random.Random(self.settings.seed), mining.usable(searches), []
        allowed = set(others)
        for query, found in zip(searches.training, hits, strict=False):
            for id_ in query.positives:
                # Higher hits are likelier, since they are the ones that push an answer down.
                keys = {hit: draw.expovariate(1) * rank for rank, hit in enumerate(found, 1)}
                mined = sorted(allowed.intersection(keys), key=keys.__getitem__)
                wrong = mining.negatives_for(searches, query, mined, others, self._count, draw)
                lists.append((query.text, list(map(searches.text, [id_, *wrong]))))
        return lists

    def trainer(self, arguments: dict[str, Any]) -> Trainer:
        loss: torch.nn.Module
        if self._listwise:
            loss = losses.ListNetLoss(self.model, mini_batch_size=-1)
        else:
            weight = torch.tensor(float(self._count)) if self.searches else None
            loss = losses.BinaryCrossEntropyLoss(self.model, pos_weight=weight)
        trainer: Trainer = without_card(CrossEncoderTrainer)(
            self.model,
            CrossEncoderTrainingArguments(**arguments),
            self.dataset,
            loss=loss,
            optimizers=optimizers(self.model, self.model[0].model, self.start.new, self.settings),
        )
        return trainer

    def mark(self) -> Marks:
        if (searches := self.searches) is None:
            found = self._logits([(first, second) for first, second, _ in self.held])
            return Marks.of_scores([pair.score for pair in self.held], found)
        lists = list(zip(searches.held, self._candidates, strict=True))
        logits = iter(self._logits([(q.text, searches.text(i)) for q, ids in lists for i in ids]))
        rankings = [
            [ids[place] for place in np.argsort([-x for x in islice(logits, len(ids))])]
            for _, ids in lists
        ]
        marks = searches.as_set(searches.held).mark(rankings)
        # Every answer is among the candidates, so recall would always be 1.
        return Marks(marks.rows, {n: m for n, m in marks.measures.items() if "recall" not in n})

    def _logits(self, pairs: list[tuple[str, str]]) -> list[float]:
        raw = torch.nn.Identity()
        return list(self.model.predict(pairs, activation_fn=raw, show_progress_bar=False))

    def save(self, folder: Path) -> None:
        save_with_head(self.model[0].model, self.model[0].processor, self.start, folder)
