"""Finds wrong answers that look right. Models run in Galvan's engine, not in torch."""

import logging
import random
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from sentence_transformers import util
from tqdm import tqdm

from galvan.engine import Embedder, Engine, EngineSettings
from galvan.evaluation.scratch import indexed, scratch
from galvan_core.bundle.choices import TaskName
from galvan_core.support.batching import text_batches
from galvan_export.options import ExportOptions
from galvan_training.finetuning.searches import Query, Searches, SearchSettings

log = logging.getLogger("galvan.training")

_DEPTH = 100


def _engine(settings: SearchSettings, model: str | None = None, task: TaskName = "embed") -> Engine:
    engine = Engine(settings=EngineSettings(device=settings.device, workers=settings.threads))
    try:
        if model:
            engine.load(model, options=ExportOptions(task=task))
    except BaseException:
        engine.close()
        raise
    return engine


class _AsSentenceTransformer:
    """As much of one as the miner uses."""

    device = torch.device("cpu")
    similarity = staticmethod(util.cos_sim)
    similarity_pairwise = staticmethod(util.pairwise_cos_sim)

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def encode_query(self, texts: list[str], **_: object) -> Any:
        return self._encode(texts, "query")

    def encode_document(self, texts: list[str], **_: object) -> Any:
        return self._encode(texts, "document")

    def _encode(self, texts: list[str], kind: str) -> Any:
        parts = text_batches(tqdm(texts, desc="Mining", disable=None, leave=False), len)
        return np.concatenate([self._embedder.embed(p, input_type=kind).vectors for p in parts])


def dense_negatives(
    searches: Searches, model: str, count: int, margin: float, settings: SearchSettings
) -> list[list[str]]:
    """For each training query, the nearest documents that score clearly below its answers.

    One that scores as high as an answer is often an answer that nobody judged.
    """
    log.info("Mining hard negatives with %s.", model)
    ids = {searches.text(id_): id_ for id_ in usable(searches)}
    pairs = [
        {"query": query.text, "positive": searches.text(id_)}
        for query in searches.training
        for id_ in query.positives
    ]
    with _engine(settings, model) as engine, redirect_stdout(sys.stderr):
        miner: Any = _AsSentenceTransformer(engine.embedder())
        mined = util.mine_hard_negatives(
            Dataset.from_list(pairs),
            miner,
            corpus=list(ids),
            range_max=_DEPTH,
            relative_margin=margin,
            num_negatives=count,
            output_format="labeled-list",
            faiss_batch_size=256,  # queries scored at a time
            verbose=False,
        )
    found = {row["query"]: [ids[text] for text in row["positive"][1:]] for row in mined}
    return [found.get(query.text, []) for query in searches.training]


def hybrid_hits(
    searches: Searches, model: str, depth: int, keep: Path | None, settings: SearchSettings
) -> list[list[str]]:
    """What a collection finds for each training query, and then each held-out one."""
    log.info("Searching for negatives, with %s and keywords.", model)
    queries = [*searches.training, *searches.held]
    with _engine(settings, model) as engine, scratch(engine, keep) as database:
        embedder = engine.embedder()
        collection, _ = indexed(database, searches.as_set(queries), embedder, chunking=False)
        shown = tqdm(queries, desc="Searching", disable=None, leave=False)
        return [[hit.id for hit in collection.search(q.text, k=depth)] for q in shown]


def sample_corpus(searches: Searches, size: int, settings: SearchSettings) -> list[str]:
    """The held-out queries' answers, and up to `size` others that share most words with them.

    No model chooses them, so they favour neither the start nor what it becomes.
    """
    chosen = dict.fromkeys(id_ for query in searches.held for id_ in query.positives)
    size += len(chosen)
    if len(searches.documents) <= size:
        return list(searches.documents)
    with _engine(settings) as engine, scratch(engine) as database:
        collection = database.create("words", dimensions=1)
        for batch in text_batches(iter(searches.documents.values()), lambda one: len(one.text)):
            collection.upsert(replace(document, vector=[1.0]) for document in batch)
        depth = min(_DEPTH, 2 * size // len(searches.held) + 1)
        hits = [collection.search(query.text, k=depth, mode="keyword") for query in searches.held]
    by_rank = (found[rank].id for rank in range(depth) for found in hits if rank < len(found))
    return list(dict.fromkeys([*chosen, *by_rank, *searches.documents]))[:size]


def teacher_scores(
    rows: Sequence[Sequence[str]], model: str, settings: SearchSettings
) -> list[list[float]]:
    """For rows of a query and its documents, a reranker's raw score for each document."""
    log.info("Scoring the examples with %s.", model)
    with _engine(settings, model, "rerank") as engine:
        shown = tqdm(rows, desc="Scoring", disable=None, leave=False)
        return [engine.reranker().rerank(query, texts).logits.tolist() for query, *texts in shown]


def usable(searches: Searches) -> list[str]:
    """The documents that may be negatives.

    One that answers only held-out queries would be pushed away, and so bias their score.
    """
    held, training = (
        {id_ for query in queries for id_ in query.positives}
        for queries in (searches.held, searches.training)
    )
    return [id_ for id_ in searches.documents if id_ in training or id_ not in held]


def negatives_for(
    searches: Searches,
    query: Query,
    mined: Sequence[str],
    others: Sequence[str],
    count: int,
    draw: random.Random,
) -> list[str]:
    """The data's own, then mined ones; and where those run out, any."""
    spare = draw.sample(others, min(len(others), count + len(query.positives)))
    ranked = dict.fromkeys([*query.negatives, *mined, *spare])
    answers = set(map(searches.text, query.positives))  # a corpus may hold one under several ids
    return [id_ for id_ in ranked if searches.text(id_) not in answers][:count]
