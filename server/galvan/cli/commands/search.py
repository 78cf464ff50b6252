"""The `galvan search` command."""

from typing import Annotated, Any

from typer import Argument, Option

from galvan import defaults
from galvan.cli.options import common as flags
from galvan.cli.options.collection_reference import connect, open_database
from galvan.cli.terminal import print_excerpt, print_heading, print_json, print_line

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
        print_line("No documents match.")
    for rank, hit in enumerate(hits, 1):
        title = (hit["title"] or "").strip()
        details = [f"{hit['score']:.3f}"]
        if title:
            details.append(f"id {hit['id']}")
        for passage in hit["passages"]:
            details += _location(passage, title)
        print_heading(f"{rank:>2}. ", title or hit["id"], details)
        for passage in hit["passages"]:
            print_excerpt(passage["text"], _EXCERPT_LENGTH)


def _location(passage: dict[str, Any], title: str) -> list[str]:
    location = []
    if passage.get("page"):
        location.append(f"page {passage['page']}")
    if passage.get("heading") and passage["heading"] != title:
        location.append(f"under “{passage['heading']}”")
    return location
