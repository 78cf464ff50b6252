"""The `galvan index` command."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from galvan import defaults
from galvan.cli.options import common as flags
from galvan.cli.options import reading
from galvan.cli.options.collection_reference import connect, open_database
from galvan.cli.progress import follow_job, print_summary, show_progress
from galvan_core.support.errors import InvalidInputError

if TYPE_CHECKING:
    from galvan.data.readers import Found, ReadOptions, Rejected, Source
    from galvan.indexing.feeds import Feed, FeedItem
    from galvan.search.stores.records import Progress
    from galvan_client import Client

log = logging.getLogger("galvan")


def index(
    name: flags.CollectionName,
    paths: Annotated[list[Path], Argument(help="Files or folders, or - for standard input.")],
    model: Annotated[
        str | None,
        Option(help="The embedder for a new collection.", show_default=defaults.EMBEDDER),
    ] = None,
    chunking: flags.Chunking = None,
    prune: Annotated[
        bool, Option("--prune", help="Delete the documents that are no longer in these paths.")
    ] = False,
    source: Annotated[
        str | None,
        Option(
            help="A name for the one path, by which --prune finds its documents.",
            show_default="its path",
        ),
    ] = None,
    id_field: reading.IdField = None,
    text_field: reading.TextField = None,
    title_field: reading.TitleField = None,
    vector_field: reading.VectorField = None,
    field_type: reading.FieldType = None,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    delimiter: reading.Delimiter = None,
    sheet: reading.Sheet = None,
    strict: reading.Strict = False,
    rejects: reading.Rejects = None,
    dry_run: reading.DryRun = False,
    data: flags.Data = defaults.DATA,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    runtime: flags.Runtime = "auto",
    json: flags.Json = False,
) -> None:
    """Add documents to a collection, making it if needed. A second run does only what is left."""
    from galvan.indexing.feeds import files_feed
    from galvan.indexing.indexer import Indexer

    start = time.perf_counter()
    options = reading.read_options(
        id_field,
        text_field,
        title_field,
        vector_field,
        field_type,
        format,
        encoding,
        delimiter,
        sheet,
    )
    sources = _sources_by_name(paths, options, source, prune=prune)
    if dry_run:
        return reading.dry_run(list(sources.values()), json)
    feed = files_feed(sources)
    with reading.rejects(rejects, strict) as on_reject:
        if url:
            with connect(url, api_key) as client:
                client.collection(name).create(model=model, chunking=chunking)
                progress = _index_on_server(
                    client, name, feed, on_reject, prune=prune, strict=strict
                )
                total = client.collection(name).describe().documents
        else:
            with (
                open_database(data, precision, device, runtime) as database,
                show_progress("Indexed") as show,
            ):
                collection = database.create(name, model=model, chunking=chunking)
                indexer = Indexer(collection, feed)
                progress = indexer.run(on_reject=on_reject, on_progress=show, prune=prune)
                total = collection.describe().documents
                collection.store.wait_for_index()
    _warn_of_skipped_files(sources.values())
    print_summary(name, progress, total, start, json)
    raise typer.Exit(1 if progress.rejected else 0)


def _sources_by_name(
    paths: list[Path], options: "ReadOptions", name: str | None, *, prune: bool
) -> dict[str, "Source"]:
    from galvan.data.readers import Source
    from galvan.indexing.feeds import source_name

    if name and len(paths) > 1:
        raise InvalidInputError("--source names one path. Index the others in runs of their own.")
    if prune and not name and Path("-") in paths:
        raise InvalidInputError("To prune what comes on standard input, name it with --source.")
    sources = {}
    for path in paths:
        default_name = "-" if path == Path("-") else str(path.resolve())
        full_name = source_name(name or default_name, options, is_folder=path.is_dir())
        sources[full_name] = Source(path, options)
    return sources


def _warn_of_skipped_files(sources: Iterable["Source"]) -> None:
    skipped = []
    for source in sources:
        skipped += source.skipped
    if skipped:
        log.warning(
            "Skipped files of other types: %s, such as %s.", f"{len(skipped):,}", skipped[0]
        )


def _index_on_server(
    client: "Client",
    name: str,
    feed: "Feed[Found]",
    on_reject: Callable[["Rejected"], object],
    *,
    prune: bool,
    strict: bool,
) -> "Progress":
    """Read the files here, so that folders and pipes work too, and upload the rows as one job."""
    from galvan.data.readers import Rejected, SeenIds
    from galvan.indexing.feeds import write_prepared
    from galvan.search.stores.jobs import RejectedRow

    with tempfile.TemporaryFile() as file, SeenIds() as seen, SeenIds() as reported:

        def reject_once(row: Rejected) -> None:
            # The server reports the rows that were rejected here as well as its own, shortened.
            if reported.add(repr(RejectedRow.model_validate(row, from_attributes=True))):
                on_reject(row)

        def items() -> Iterator["FeedItem[Found]"]:
            for source, row in feed.read(seen, lambda _: None):
                if isinstance(row, Rejected):
                    reject_once(row)
                yield source, row

        write_prepared(feed.names, items(), file)
        file.seek(0)
        job = client.collection(name).upload(
            file, filename="rows", prepared=True, prune=prune, strict=strict
        )
        return follow_job(client, job, "Indexed", lambda row: reject_once(Rejected(**dict(row))))
