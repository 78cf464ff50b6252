"""`galvan index`"""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galvan import defaults
from galvan.cli import options as flags
from galvan.cli.places import Remote, local
from galvan.cli.terminal import out, print_json, progress_bar

if TYPE_CHECKING:
    from galvan.search import Document


def index(
    name: flags.CollectionName,
    paths: Annotated[list[Path], Argument(help="JSON Lines files, plain or gzipped, or folders.")],
    model: Annotated[
        str | None,
        Option(help="The embedder for a new collection.", show_default=defaults.EMBEDDER),
    ] = None,
    chunking: flags.Chunking = None,
    data: flags.Data = defaults.DATA,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    json: flags.Json = False,
) -> None:
    """Add documents to a collection, making it if need be."""
    from galvan.indexing.documents import json_lines_files

    files, start = json_lines_files(paths), time.perf_counter()
    if url:
        server = Remote(url, api_key)
        server.collection("PUT", name, json={"model": model, "chunking": chunking})

        def send(batch: list["Document"]) -> None:
            server.collection(
                "POST", name, "/documents", json={"documents": list(map(asdict, batch))}
            )

        read, total = index_files(files, send), server.collection("GET", name)["documents"]
    else:
        with local(data, precision, device) as database:
            collection = database.create(name, model=model, chunking=chunking)
            read, total = index_files(files, collection.upsert), collection.describe().documents
    seconds = time.perf_counter() - start
    if json:
        print_json({"collection": name, "read": read, "documents": total, "seconds": seconds})
    else:
        out.print(f"Indexed {read:,} documents in {seconds:.1f} s. {name} now holds {total:,}.")


def index_files(files: list[Path], upsert: Callable[[list["Document"]], object]) -> int:
    """Send the files' documents to `upsert` under a progress bar, and count them."""
    from galvan.indexing.documents import batches, read_documents

    count = 0
    with progress_bar() as progress:
        task = progress.add_task("Indexing", total=sum(file.stat().st_size for file in files))
        for batch in batches(read_documents(files, lambda size: progress.advance(task, size))):
            upsert(batch)
            count += len(batch)
            progress.update(task, description=f"Indexed {count:,}")
    return count
