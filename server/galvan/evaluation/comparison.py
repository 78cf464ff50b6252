"""Runs several models, in several precisions and search modes, on the same examples."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from galvan import defaults
from galvan.data.readers.files import STDIN
from galvan.engine import Embedder, Engine, EngineSettings, Model, Reranker
from galvan.evaluation.results import Result
from galvan.evaluation.retrieval import DEPTH, RetrievalSet
from galvan.evaluation.scratch import indexed, scratch
from galvan.evaluation.tables import Columns, Examples
from galvan.evaluation.trials import trial
from galvan.search import Collection
from galvan.search.query import Mode
from galvan_core.bundle.choices import Precision, TaskName
from galvan_core.support.errors import InvalidInputError
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")

RERANKED = 20
"""How many hits a collection gives to a reranker."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    models: Sequence[str | Path] = (defaults.EMBEDDER,)
    precisions: Sequence[Precision | None] = (None,)
    modes: Sequence[Mode] = ()
    """By default dense; or hybrid, where there is a reranker."""
    task: TaskName | None = None
    split: str = "test"
    chunking: bool = False
    columns: Columns = field(default_factory=Columns)
    keep: Path | None = None
    device: str = "auto"

    def run(self, data: Path) -> list[Result]:
        given = Examples(data, self.columns)
        examples = RetrievalSet.read(data, self.split) if data.is_dir() else None
        if not (data.exists() or data == STDIN):
            raise InvalidInputError(f"{data} does not exist.")
        if examples and (absent := examples.absent({one.id for one in examples.documents()})):
            log.warning("note: %s No model can find what is not there.", absent)
        results: list[Result] = []
        # A collection takes any precision of its model, so each has an engine to itself. A cache
        # of results would flatter the speed of later rows.
        for precision in dict.fromkeys(self.precisions):
            with Engine(settings=EngineSettings(device=self.device, cache_mb=0)) as engine:
                options = ExportOptions(precision=precision, task=self.task)
                models = [engine.load(name, options=options) for name in dict.fromkeys(self.models)]
                examples = examples or _unscored_pairs(given, models)
                if examples:
                    if not engine.all(Embedder):
                        engine.load(defaults.EMBEDDER, options=ExportOptions(precision=precision))
                    results += self._searches(engine, examples)
                else:
                    results += self._trials(models, given)
        return results

    def _trials(self, models: list[Model], data: Examples) -> Iterator[Result]:
        if len({"embed" if _gives_scores(m) else m.manifest.task for m in models}) > 1:
            kinds = ", ".join(f"{model.name} ({model.kind})" for model in models)
            raise InvalidInputError(f"These models do different tasks: {kinds}. Compare alike.")
        for model, run in [(model, trial(model, data)) for model in models]:
            start = time.perf_counter()
            marks = run()
            speeds: dict[str, Any] = {"examples": len(marks.rows) / (time.perf_counter() - start)}
            precision = model.manifest.precision
            yield Result(model=model.name, precision=precision, marks=marks, speeds=speeds)

    def _searches(self, engine: Engine, examples: RetrievalSet) -> Iterator[Result]:
        for model in engine.models.values():
            if not isinstance(model, Embedder | Reranker):
                raise InvalidInputError(f"{model.name} is no embedder or reranker, to search with.")
        rerankers, queries = engine.all(Reranker), list(examples.queries.values())

        def result(model: Model, rankings: list[list[str]], **more: Any) -> Result:
            return Result(
                model=model.name,
                precision=model.manifest.precision,
                marks=examples.mark(rankings),
                rankings=dict(zip(examples.queries, rankings, strict=True)),
                **more,
            )

        with scratch(engine, self.keep) as database:
            for embedder in engine.all(Embedder):
                collection, rate = indexed(database, examples, embedder, chunking=self.chunking)
                for mode in dict.fromkeys(self.modes or ["hybrid" if rerankers else "dense"]):
                    found, speed = _timed(partial(_search, collection, mode), queries)
                    speeds = {"documents": rate, "queries": speed}
                    yield result(embedder, found, mode=mode, speeds=speeds)
                    for reranker in rerankers:
                        both, speed = _timed(partial(_rerank, collection, mode, reranker), queries)
                        for name in ("reranked", "reranker only"):
                            yield result(
                                reranker,
                                [
                                    list(dict.fromkeys(top[name] + rest))
                                    for top, rest in zip(both, found, strict=True)
                                ],
                                mode=f"{mode}, {name}",
                                retriever=embedder.name,
                                speeds={"documents": None, "queries": speed},
                            )
                # A collection takes the first model of its space, and the next may be its twin.
                engine.models.remove(embedder.name)


def _unscored_pairs(data: Examples, models: list[Model]) -> RetrievalSet | None:
    searching = all(isinstance(model, Embedder | Reranker) for model in models)
    return RetrievalSet.of_pairs(data.table) if searching and not data.table.is_scored else None


def _gives_scores(model: Model) -> bool:
    return isinstance(model, Embedder) or len(model.manifest.labels) == 1


def _timed(search: Callable[[list[str]], list[Any]], queries: list[str]) -> tuple[list[Any], float]:
    start = time.perf_counter()
    return search(queries), len(queries) / (time.perf_counter() - start)


def _search(collection: Collection, mode: str, queries: list[str]) -> list[list[str]]:
    if mode == "dense":
        return collection.rank_all(queries, k=DEPTH)
    searches = (collection.search(query, k=DEPTH, mode=mode) for query in _shown(queries))
    return [[hit.id for hit in hits] for hits in searches]


def _rerank(
    collection: Collection, mode: str, reranker: Reranker, queries: list[str]
) -> list[dict[str, list[str]]]:
    """The order that is served, which blends in the first scores; and the reranker's own."""
    orders = []
    for query in _shown(queries):
        hits = collection.search(query, k=RERANKED, mode=mode, rerank=reranker.name)
        own = sorted(hits, key=lambda hit: -(hit.scores.rerank or 0))
        orders.append({"reranked": [h.id for h in hits], "reranker only": [h.id for h in own]})
    return orders


def _shown(queries: list[str]) -> Iterator[str]:
    return iter(tqdm(queries, desc="Searching", disable=None, leave=False))
