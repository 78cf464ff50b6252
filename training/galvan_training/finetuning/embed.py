"""Texts to vectors that lie near those of their answers, or of their likes."""

import random
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
    util,
)
from sentence_transformers.base.sampler import BatchSamplers
from sentence_transformers.sentence_transformer import losses
from transformers import Trainer

from galvan.evaluation.marks import Marks
from galvan.evaluation.retrieval import DEPTH
from galvan_core.support.errors import InvalidInputError
from galvan_training.finetuning import mining
from galvan_training.finetuning.optimizing import optimizers
from galvan_training.finetuning.padding import run_by_length
from galvan_training.finetuning.search_task import SearchTask, without_card
from galvan_training.finetuning.searches import Searches, SearchSettings
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import Data, once
from galvan_training.loop import Run


def _listed(value: object) -> object:
    return str(value).split(",") if isinstance(value, str | int) else value


class EmbedSettings(SearchSettings):
    learning_rate: PositiveFloat = 5e-5
    scale: PositiveFloat = 20
    """What cosines are multiplied by before a loss sees them."""
    chunk_size: PositiveInt = 32
    """A larger batch is embedded this many texts at a time, with its gradients cached."""
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """How far below the answer's score, as a share of it, a mined negative's must be."""
    dimensions: Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)] = ()
    """Shorter vectors that should also work, beside the whole."""
    teacher: str | None = None
    """A reranker, whose margins between documents are learned."""
    distractors: PositiveInt = 400
    """Documents that held-out queries search, beside their answers."""


class Embed(SearchTask[EmbedSettings]):
    settings_class = EmbedSettings
    usual_epochs = 2

    def read(self, data: Data) -> None:
        super().read(data)
        settings, searches = self.settings, self.searches
        if searches is None:
            if settings.negatives or settings.teacher:
                raise InvalidInputError("Scored pairs take neither --negatives nor --teacher.")
            self.method = "scored pairs: CoSENT"
        else:
            self._count = self.negatives(searches, 3 if settings.teacher else 0)
            if settings.teacher and not self._count:
                raise InvalidInputError("A teacher needs --negatives 1 or more.")
            if settings.batch_size == 1 and not self._count:
                raise InvalidInputError("A batch of 1 holds no negatives. Raise --batch-size.")
            loss = "in-batch negatives" + ", with cached gradients" * self._cached
            if settings.teacher:
                loss = f"the margins of {Path(settings.teacher).name} (MarginMSE)"
            hard = f", with hard negatives ({self._count} a pair)" * bool(self._count)
            self.method = f"{searches.shape}: {loss}{hard}"
        if settings.dimensions:
            self.method += f", also at {', '.join(map(str, settings.dimensions))} dimensions"

    @property
    def _cached(self) -> bool:
        return self.settings.batch_size > self.settings.chunk_size

    def prepare(self, start: Start, run: Run) -> None:
        self._load(start)
        if (searches := self.searches) is None:
            self.use(
                dict(
                    zip(("text1", "text2", "score"), zip(*self.training, strict=True), strict=True)
                )
            )
            return
        size = self.settings.distractors
        self._sample = once(
            run, "sample", lambda: mining.sample_corpus(searches, size, self.settings)
        )
        rows = once(run, "examples", lambda: self._examples(searches))
        names = ["query", "positive", *(f"negative_{n + 1}" for n in range(self._count))]
        texts = [[query, *map(searches.text, ids)] for query, *ids in rows]
        columns: dict[str, Any] = dict(zip(names, zip(*texts, strict=True), strict=True))
        if teacher := self.settings.teacher:
            columns["label"] = once(
                run, "teacher", lambda: mining.teacher_scores(texts, teacher, self.settings)
            )
        self.use(columns)

    def _load(self, start: Start) -> None:
        with start.loading():
            self.model: Any = SentenceTransformer(
                start.folder,
                device="cpu",
                local_files_only=True,
                model_kwargs={"dtype": torch.float32},
            )
        model, usage = self.model, start.checkpoint.usage
        self.start, self._width = start, model.get_embedding_dimension() or 0
        if max(self.settings.dimensions, default=0) > self._width:
            raise InvalidInputError(f"--dimensions must be {self._width} or less for {start.name}.")
        start.adapt(model[0].model, model.tokenizer)
        model.prompts |= usage.prompts
        model.similarity_fn_name = "cosine"
        usual = usage.prompts.get(usage.default_prompt or "", "")
        self._prompts = {kind: usage.prompts.get(kind, usual) for kind in ("query", "document")}
        run_by_length(model, "sentence_embedding")

    def _examples(self, searches: Searches) -> list[list[str]]:
        """Rows of a query, then the ids of its answer and of its negatives."""
        settings, count, queries = self.settings, self._count, searches.training
        mined: list[list[str]] = [[] for _ in queries]
        if any(len(query.negatives) < count for query in queries):
            miner = settings.retriever or self.start.name
            mined = mining.dense_negatives(searches, miner, count, settings.margin, settings)
        draw, others = random.Random(settings.seed), mining.usable(searches)
        rows = [
            [query.text, id_, *mining.negatives_for(searches, query, found, others, count, draw)]
            for query, found in zip(queries, mined, strict=True)
            for id_ in query.positives
        ]
        if any(len(row) < 2 + count for row in rows):
            raise InvalidInputError(f"There are too few documents for --negatives {count}.")
        return rows

    def trainer(self, arguments: dict[str, Any]) -> Trainer:
        in_batch = self.searches is not None and not self.settings.teacher
        # Neither text of a scored pair answers the other, so both count as queries.
        prompts = {
            name: self._prompts["document" if name.startswith(("pos", "neg")) else "query"]
            for name in self.dataset.column_names
        }
        sampler = BatchSamplers.NO_DUPLICATES if in_batch else BatchSamplers.BATCH_SAMPLER
        trainer: Trainer = without_card(SentenceTransformerTrainer)(
            self.model,
            SentenceTransformerTrainingArguments(
                **arguments, batch_sampler=sampler, prompts=prompts
            ),
            self.dataset,
            loss=self._loss(),
            optimizers=optimizers(self.model, self.model[0].model, (), self.settings),
        )
        return trainer

    def _loss(self) -> torch.nn.Module:
        model, settings, scale = self.model, self.settings, self.settings.scale
        loss: torch.nn.Module
        if self.searches is None:
            loss = losses.CoSENTLoss(model, scale)
        elif settings.teacher:  # cosines differ by 2 at most, and a reranker's scores by 20
            loss = losses.MarginMSELoss(model, lambda a, b: scale * util.pairwise_cos_sim(a, b))
        elif self._cached:
            chunk = settings.chunk_size
            loss = losses.CachedMultipleNegativesRankingLoss(model, scale, mini_batch_size=chunk)
        else:
            loss = losses.MultipleNegativesRankingLoss(model, scale)
        if settings.dimensions:
            return losses.MatryoshkaLoss(model, loss, sorted({self._width, *settings.dimensions}))
        return loss

    def mark(self) -> Marks:
        if (searches := self.searches) is None:
            firsts, seconds, scores = zip(*self.held, strict=True)
            cosines = (self._embed(firsts, "query") * self._embed(seconds, "query")).sum(axis=1)
            return Marks.of_scores(scores, cosines)
        queries = self._embed([query.text for query in searches.held], "query")
        documents = self._embed(list(map(searches.text, self._sample)), "document")
        best = np.argsort(-queries @ documents.T, axis=1, kind="stable")[:, :DEPTH]
        return searches.as_set(searches.held).mark([[self._sample[i] for i in row] for row in best])

    def _embed(self, texts: Any, kind: str) -> Any:
        return self.model.encode(
            list(texts),
            prompt=self._prompts[kind],
            normalize_embeddings=True,
            show_progress_bar=False,
        )

    def save(self, folder: Path) -> None:
        self.model.max_seq_length = self.start.limit
        self.model.save(str(folder), create_model_card=False)
