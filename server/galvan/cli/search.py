"""`galvan search`"""

from dataclasses import asdict
from typing import Annotated, Any

from rich.padding import Padding
from rich.text import Text
from typer import Argument, Option

from galvan import defaults
from galvan.cli.options import CollectionName, Data, Json
from galvan.cli.terminal import out, print_json, printable

_EXCERPT = 300


def search(
    name: CollectionName,
    query: Annotated[str, Argument(help="What to look for.")],
    k: Annotated[int, Option("--k", "-k", min=1, help="How many documents to show.")] = 10,
    data: Data = defaults.DATA,
    json: Json = False,
) -> None:
    """Find the documents that best answer a query."""
    from galvan.engine import Engine
    from galvan.search import Database

    with Engine() as engine, Database(data, engine) as database:
        collection = database.collection(name)
        engine.load(collection.describe()["model"])
        hits = [asdict(hit) for hit in collection.search(query, k=k)]
    if json:
        print_json({"hits": hits})
    else:
        _print_hits(hits)


def _print_hits(hits: list[dict[str, Any]]) -> None:
    if not hits:
        out.print("No documents match.")
    for rank, hit in enumerate(hits, 1):
        title, id_ = printable(hit["title"] or ""), printable(hit["id"])
        details = f"{hit['score']:.3f}  id {id_}" if title else f"{hit['score']:.3f}"
        out.print(Text.assemble(f"{rank:>2}. ", (title or id_, "bold"), "  ", (details, "dim")))
        for passage in hit["passages"]:
            text = printable(passage["text"])
            excerpt = text if len(text) <= _EXCERPT else f"{text[:_EXCERPT].rstrip()}..."
            out.print(Padding(Text(excerpt), (0, 0, 1, 4), expand=False))
