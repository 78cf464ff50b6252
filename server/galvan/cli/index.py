"""`galvan index`"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galvan import defaults
from galvan.cli.options import CollectionName, Data, Json
from galvan.cli.terminal import out, print_json, progress_bar

if TYPE_CHECKING:
    from galvan.search import Document


def index(
    name: CollectionName,
    paths: Annotated[list[Path], Argument(help="JSON Lines files, plain or gzipped, or folders.")],
    model: Annotated[str, Option(help="The embedder for a new collection.")] = defaults.EMBEDDER,
    data: Data = defaults.DATA,
    json: Json = False,
) -> None:
    """Add documents to a collection, making it if need be."""
    from galvan.engine import Engine
    from galvan.indexing.documents import json_lines_files
    from galvan.search import Database

    files = json_lines_files(paths)
    with Engine() as engine, Database(data, engine) as database:
        known = name in database.names()
        engine.load(database.collection(name).describe()["model"] if known else model)
        collection = database.create(name)
        start = time.perf_counter()
        read = index_files(files, collection.upsert)
        seconds, total = time.perf_counter() - start, collection.describe()["documents"]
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
