"""`galvan eval`"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galvan import defaults
from galvan.cli.index import index_files
from galvan.cli.options import Json
from galvan.cli.terminal import print_json, print_table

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
    json: Json = False,
) -> None:
    """Measure embedders on retrieval or on similarity."""
    from galvan.engine import Engine
    from galvan.evaluation.retrieval import RetrievalSet
    from galvan.evaluation.similarity import ScoredPairs

    examples = RetrievalSet.read(data, split) if data.is_dir() else ScoredPairs.read(data)
    results = {}
    with Engine(*dict.fromkeys(model or [defaults.EMBEDDER])) as engine:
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
        return examples.score(lambda query: [hit.id for hit in collection.search(query, k=DEPTH)])
