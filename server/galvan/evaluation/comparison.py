"""Runs several models, in several precisions and search modes, on the same examples."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from galvan import defaults
from galvan.data.datasets.files import Columns, DatasetFile
from galvan.data.datasets.retrieval import (
    JudgedQuery,
    RetrievalDataset,
    read_beir,
    read_query_pairs,
)
from galvan.data.readers.files import STDIN
from galvan.engine.engine import Engine
from galvan.engine.model import Model
from galvan.engine.settings import EngineSettings
from galvan.engine.tasks.embed import Embedder
from galvan.engine.tasks.rerank import Reranker
from galvan.evaluation import retrieval
from galvan.evaluation.results import ComparisonRow
from galvan.evaluation.tasks import TASKS
from galvan.search.collection import Collection
from galvan.search.query import Mode
from galvan_core.bundle.choices import Precision, RuntimeName, TaskName
from galvan_core.support.errors import InvalidInputError
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")


def compare(
    data: Path,
    *,
    models: Sequence[str | Path] = (defaults.EMBEDDER,),
    precisions: Sequence[Precision | None] = (None,),
    modes: Sequence[Mode] = (),
    task: TaskName | None = None,
    split: str = "test",
    chunking: bool = False,
    columns: Columns | None = None,
    keep: Path | None = None,
    device: str = "auto",
    runtime: RuntimeName = "auto",
) -> list[ComparisonRow]:
    """The default mode is dense, or hybrid if one of the models is a reranker."""
    if not (data.exists() or data == STDIN):
        raise InvalidInputError(f"{data} does not exist.")
    file = DatasetFile(data, columns)
    dataset = _read_beir(data, split) if data.is_dir() else None
    rows: list[ComparisonRow] = []
    # Each precision has its own engine, since a collection accepts any precision of its model.
    # The result cache is off, since it would make later rows look faster.
    for precision in dict.fromkeys(precisions):
        with Engine(settings=EngineSettings(device=device, runtime=runtime, cache_mb=0)) as engine:
            options = ExportOptions(precision=precision, task=task)
            loaded = [engine.load(name, options=options) for name in dict.fromkeys(models)]
            if not dataset and all(map(_can_search, loaded)) and not file.is_scored:
                dataset = read_query_pairs(file)
            if dataset:
                if not engine.all(Embedder):
                    engine.load(defaults.EMBEDDER, options=ExportOptions(precision=precision))
                rows += _evaluate_retrieval(engine, dataset, modes, keep, chunking=chunking)
            else:
                rows += _evaluate_task(loaded, file)
    return rows


def _read_beir(folder: Path, split: str) -> RetrievalDataset:
    dataset = read_beir(folder, split)
    missing = dataset.missing_document({document.id for document in dataset.documents()})
    if missing:
        log.warning("note: %s Such documents count as not found.", missing)
    return dataset


def _evaluate_retrieval(
    engine: Engine,
    dataset: RetrievalDataset,
    modes: Sequence[Mode],
    keep: Path | None,
    *,
    chunking: bool,
) -> Iterator[ComparisonRow]:
    for model in engine.models.values():
        if not _can_search(model):
            raise InvalidInputError(
                f"{model.name} is not an embedder or a reranker, so it cannot search."
            )
    rerankers = engine.all(Reranker)
    default_mode: Mode = "hybrid" if rerankers else "dense"
    with retrieval.scratch_database(engine, keep) as database:
        for embedder in engine.all(Embedder):
            collection, indexing_speed = retrieval.index_corpus(
                database, dataset.documents, embedder, chunking=chunking
            )
            for mode in dict.fromkeys(modes or [default_mode]):
                started = time.perf_counter()
                rankings = retrieval.search_all(collection, dataset.queries, mode)
                query_speed = _per_second(len(rankings), started)
                speeds = {"documents": indexing_speed, "queries": query_speed}
                first_stage = _ranking_row(embedder, mode, dataset.queries, rankings, speeds)
                yield first_stage
                for reranker in rerankers:
                    yield from _reranked_rows(reranker, collection, dataset.queries, first_stage)
            # A collection uses the first model of its vector space, which the next may share.
            engine.models.remove(embedder.name)


def _evaluate_task(models: list[Model], file: DatasetFile) -> Iterator[ComparisonRow]:
    predicted = {"scores" if _predicts_scores(model) else model.manifest.task for model in models}
    if len(predicted) > 1:
        kinds = ", ".join(f"{model.name} ({model.kind})" for model in models)
        raise InvalidInputError(
            f"These models do different tasks: {kinds}. Compare models of one task."
        )
    # The data is checked against every model before the first one runs.
    evaluations = [TASKS[model.manifest.task](model, file) for model in models]
    for model, evaluate in zip(models, evaluations, strict=True):
        started = time.perf_counter()
        scores = evaluate()
        yield ComparisonRow(
            model=model.name,
            precision=model.manifest.precision,
            scores=scores,
            speeds={"examples": _per_second(len(scores.rows), started)},
        )


def _reranked_rows(
    reranker: Reranker,
    collection: Collection,
    queries: list[JudgedQuery],
    first_stage: ComparisonRow,
) -> Iterator[ComparisonRow]:
    started = time.perf_counter()
    orders = retrieval.rerank_all(collection, queries, str(first_stage.mode), reranker.name)
    speeds = {"documents": None, "queries": _per_second(len(queries), started)}
    for order, top_hits in orders.items():
        # The hits that were not reranked follow, in the first stage's order.
        rankings = [
            list(dict.fromkeys(reranked + first_stage.rankings[query.id]))
            for query, reranked in zip(queries, top_hits, strict=True)
        ]
        row = _ranking_row(reranker, f"{first_stage.mode}, {order}", queries, rankings, speeds)
        row.retriever = first_stage.model
        yield row


def _ranking_row(
    model: Model,
    mode: str,
    queries: list[JudgedQuery],
    rankings: list[list[str]],
    speeds: dict[str, float | None],
) -> ComparisonRow:
    return ComparisonRow(
        model=model.name,
        precision=model.manifest.precision,
        mode=mode,
        scores=retrieval.score_rankings(queries, rankings),
        speeds=speeds,
        rankings={query.id: ranking for query, ranking in zip(queries, rankings, strict=True)},
    )


def _can_search(model: Model) -> bool:
    return isinstance(model, Embedder | Reranker)


def _predicts_scores(model: Model) -> bool:
    """Such models are comparable whatever their tasks, since all are scored by correlation."""
    return model.manifest.task in ("embed", "sparse", "multi") or len(model.manifest.labels) == 1


def _per_second(count: int, started: float) -> float:
    return count / (time.perf_counter() - started)
