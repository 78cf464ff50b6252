"""`galvan eval`"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galvan import defaults
from galvan.cli import options as flags
from galvan.cli import reading, running
from galvan.cli.places import local
from galvan.cli.terminal import print_json, print_table

if TYPE_CHECKING:
    from galvan.evaluation.retrieval import RetrievalSet
    from galvan.search import Collection


def evaluate(
    data: Annotated[Path, Argument(help="A BEIR folder, or a JSON Lines file of scored pairs.")],
    model: Annotated[
        list[str] | None,
        Option(help="An embedder. Repeat it to compare several.", show_default=defaults.EMBEDDER),
    ] = None,
    split: Annotated[str, Option(help="Which of a BEIR folder's judgements to use.")] = "test",
    mode: Annotated[flags.Mode, Option(help="Published figures are dense, unchunked.")] = "dense",
    chunking: flags.Chunking = False,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    json: flags.Json = False,
) -> None:
    """Measure embedders on retrieval or on similarity."""
    from galvan.evaluation.retrieval import RetrievalSet
    from galvan.evaluation.similarity import ScoredPairs

    examples = RetrievalSet.read(data, split) if data.is_dir() else ScoredPairs.read(data)
    results = {}
    # Through scratch collections, so that what is measured is what is served.
    with (
        tempfile.TemporaryDirectory() as folder,
        local(Path(folder), precision, device) as database,
    ):
        embedders = {name: database.models.named(name) for name in model or [defaults.EMBEDDER]}
        for place, (name, embedder) in enumerate(embedders.items()):
            if isinstance(examples, ScoredPairs):
                results[name] = examples.score(embedder)
            else:
                collection = database.create(str(place), model=name, chunking=chunking)
                results[name] = _retrieve(examples, collection, mode)
    if json:
        print_json({"results": [{"model": name} | dict(row) for name, row in results.items()]})
    else:
        rows = [[name, *(f"{value:.4f}" for value in r.values())] for name, r in results.items()]
        print_table(["model", *next(iter(results.values()))], rows)


def _retrieve(examples: "RetrievalSet", collection: "Collection", mode: str) -> dict[str, float]:
    from galvan.evaluation.retrieval import DEPTH
    from galvan.indexing.feeds import Files
    from galvan.indexing.indexer import Indexer
    from galvan.indexing.readers import Source

    feed = Files({"corpus": Source(examples.corpus)})
    with reading.rejects(None, strict=True) as reject, running.showing("Indexed") as show:
        Indexer(collection, feed, on_reject=reject, on_progress=show).run()
    collection.state.wait_for_index()
    queries = list(examples.queries.values())
    if mode == "dense":
        return examples.score(collection.rank_all(queries, k=DEPTH))
    searches = (collection.search(query, k=DEPTH, mode=mode) for query in queries)
    return examples.score([[hit.id for hit in hits] for hits in searches])
