"""`galvan eval`"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galvan import defaults
from galvan.cli import options as flags
from galvan.cli.index import index_files
from galvan.cli.terminal import print_json, print_table
from galvan_export.options import ExportOptions

if TYPE_CHECKING:
    from galvan.engine import Engine
    from galvan.evaluation.retrieval import RetrievalSet


def evaluate(
    data: Annotated[Path, Argument(help="A BEIR folder, or a JSON Lines file of scored pairs.")],
    model: Annotated[
        list[str] | None,
        Option(help="An embedder. Repeat it to compare several.", show_default=defaults.EMBEDDER),
    ] = None,
    split: Annotated[str, Option(help="Which of a BEIR folder's judgements to use.")] = "test",
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    json: flags.Json = False,
) -> None:
    """Measure embedders on retrieval or on similarity."""
    from galvan.engine import Engine, EngineSettings
    from galvan.evaluation.retrieval import RetrievalSet
    from galvan.evaluation.similarity import ScoredPairs

    examples = RetrievalSet.read(data, split) if data.is_dir() else ScoredPairs.read(data)
    results = {}
    with Engine(settings=EngineSettings(device=device)) as engine:
        for name in dict.fromkeys(model or [defaults.EMBEDDER]):
            engine.load(name, options=ExportOptions(precision=precision))
        for embedder in [engine.embedder(name) for name in engine.models]:
            if isinstance(examples, ScoredPairs):
                results[embedder.name] = examples.score(embedder)
            else:
                results[embedder.name] = _retrieve(examples, engine, embedder.name)
    if json:
        print_json({"results": [{"model": name} | dict(row) for name, row in results.items()]})
    else:
        rows = [[name, *(f"{value:.4f}" for value in r.values())] for name, r in results.items()]
        print_table(["model", *next(iter(results.values()))], rows)


def _retrieve(examples: "RetrievalSet", engine: "Engine", model: str) -> dict[str, float]:
    """Through a scratch collection, so that what is measured is what is served."""
    from galvan.evaluation.retrieval import DEPTH
    from galvan.search import Database

    with tempfile.TemporaryDirectory() as folder, Database(folder, engine) as database:
        collection = database.create("evaluation", model=model)
        index_files([examples.corpus], collection.upsert)
        return examples.score(collection.rank_all(list(examples.queries.values()), k=DEPTH))
