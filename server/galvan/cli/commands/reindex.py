"""`galvan reindex`"""

import time
from typing import Annotated

from typer import Option

from galvan import defaults
from galvan.cli import progress as running
from galvan.cli.options import common as flags
from galvan.cli.options.collection_reference import local, remote


def reindex(
    name: flags.CollectionName,
    model: Annotated[
        str | None, Option(help="The new embedder; with --url, one that is served.")
    ] = None,
    chunking: flags.Chunking = None,
    data: flags.Data = defaults.DATA,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    json: flags.Json = False,
) -> None:
    """Embed a collection's stored text with another model, or with other chunking."""
    from galvan.indexing import reindexer

    start = time.perf_counter()
    if url:
        with remote(url, api_key) as client:
            started = client.collection(name).reindex(model, chunking=chunking)
            progress = running.follow(client, started, "Embedded")
            total = client.collection(name).describe().documents
    else:
        with local(data, precision, device) as database, running.showing("Embedded") as show:
            progress = reindexer.reindex(database, name, model, chunking=chunking, on_progress=show)
            total = database.collection(name).describe().documents
    running.report(name, progress, total, start, json)
