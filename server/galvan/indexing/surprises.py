"""Warns of what a run does that its user may not expect, given the earlier runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from galvan.data.format_table import FORMATS, format_by_name
from galvan.data.readers import ReadOptions
from galvan.data.readers.quoting import quote
from galvan.indexing.folders import Folders, path_of
from galvan.indexing.placement import Placed
from galvan.search.stores.records import KnownSource


def surprises(
    placed: Sequence[Placed], name: str | None, known: Sequence[KnownSource]
) -> Iterator[str]:
    whole = {each.origin.name: each for each in placed if each.parts is None}
    known_folders = Folders(known)
    for each in whole.values():
        for folder, _ in known_folders.holding(each.path, each.options, name):
            yield from _stored_twice(each.path, path_of(folder))

    new_folders = Folders(
        KnownSource(name=each.origin.name, path=each.origin.folder, options=each.options)
        for each in whole.values()
        if each.origin.folder
    )
    for source in known:
        if source.name in whole and whole[source.name].origin.folder:
            yield from _dropped_options(source.options, whole[source.name])
        for folder, _ in new_folders.holding(path_of(source), ReadOptions()):
            is_taken_over = source.name in whole[folder.name].origin.aliases
            if folder.options.id_prefix or not is_taken_over:
                yield from _stored_twice(path_of(source), path_of(folder))


def _stored_twice(inner: Path, folder: Path) -> Iterator[str]:
    # A table's rows have the same ids wherever it lies.
    if inner.is_dir() or not FORMATS[format_by_name(inner.name) or "txt"].is_table:
        yield (
            f"{inner} was indexed on its own, and is stored once more as part of {folder}. "
            "Delete its own documents, or leave it out of that folder with --exclude."
        )


def _dropped_options(before: ReadOptions, now: Placed) -> Iterator[str]:
    start = f"{now.path} was last indexed with"
    if before.id_prefix != now.options.id_prefix:
        prefix = f"--id-prefix {quote(before.id_prefix)}" if before.id_prefix else "no --id-prefix"
        yield (
            f"{start} {prefix}, so its documents are now stored under new ids. "
            "--prune deletes the old ones, with their patches."
        )
    for key in before.metadata:
        if key not in now.options.metadata:
            yield f"{start} --metadata for {quote(key)}, which its documents now lose."
    for pattern in before.exclude:
        if pattern not in now.options.exclude:
            yield f"{start} --exclude {quote(pattern)}, which no longer applies."
