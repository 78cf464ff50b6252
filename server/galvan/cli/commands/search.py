"""The `galvan search` command."""

from typing import Annotated, Any

from rich.padding import Padding
from rich.text import Text
from typer import Argument, Option

from galvan import defaults
from galvan.cli.options import common as flags
from galvan.cli.options.collection_reference import connect, open_database
from galvan.cli.terminal import out, print_json, printable

_EXCERPT_LENGTH = 300


def search(
    name: flags.CollectionName,
    query: Annotated[str, Argument(help="What to look for.")],
    k: Annotated[int, Option("--k", "-k", min=1, help="How many documents to show.")] = 10,
    mode: Annotated[
        flags.Mode | None,
        Option(help="Search by meaning, by keyword or by both.", show_default="hybrid"),
    ] = None,
    filter: Annotated[
        str | None, Option(metavar="JSON", help='A filter, such as {"year": {"$gte": 2020}}.')
    ] = None,
    rerank: Annotated[bool, Option("--rerank", help="Blend in a reranker's scores.")] = False,
    data: flags.Data = defaults.DATA,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    runtime: flags.Runtime = "auto",
    json: flags.Json = False,
) -> None:
    """Find the documents that best answer a query."""
    options: dict[str, Any] = {
        "k": k,
        "mode": mode,
        "filter": flags.json_object(filter, "--filter"),
        "rerank": rerank,
    }
    if url:
        with connect(url, api_key) as client:
            remote_hits = client.collection(name).search(query, **options)
        hits = [hit.model_dump(exclude_unset=True) for hit in remote_hits]
    else:
        with open_database(data, precision, device, runtime) as database:
            local_hits = database.collection(name).search(query, **options)
        hits = [hit.as_json() for hit in local_hits]
    if json:
        print_json({"hits": hits})
    else:
        _print_hits(hits)


def _print_hits(hits: list[dict[str, Any]]) -> None:
    if not hits:
        out.print("No documents match.")
    for rank, hit in enumerate(hits, 1):
        title = printable(hit["title"] or "")
        id_ = printable(hit["id"])
        details = f"{hit['score']:.3f}  id {id_}" if title else f"{hit['score']:.3f}"
        out.print(Text.assemble(f"{rank:>2}. ", (title or id_, "bold"), "  ", (details, "dim")))
        for passage in hit["passages"]:
            text = printable(passage["text"])
            if len(text) > _EXCERPT_LENGTH:
                text = f"{text[:_EXCERPT_LENGTH].rstrip()}..."
            out.print(Padding(Text(text), (0, 0, 1, 4), expand=False))
