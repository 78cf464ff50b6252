"""What an indexing run reads: users' files, or rows that `galvan index --url` has prepared."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import orjson

from galvan.data.documents import Document
from galvan.data.readers import Found, OnRead, ReadOptions, Rejected, SeenIds, Source
from galvan.data.readers.rows import escaped
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.hashing import digest

FeedItem = tuple[str, Found | Rejected]
"""The name of a source, and one of its rows."""


@dataclass(frozen=True, kw_only=True)
class Feed:
    names: list[str]
    """The names of its sources, which documents keep so that they can be pruned."""
    size: int | None
    """The number of bytes to read. It is None if a source is a pipe."""
    fingerprint: str | None
    """A hash that changes with the contents, which cursors store. It too is None for a pipe."""
    read: Callable[[SeenIds, OnRead], Iterator[FeedItem]]


def source_name(name: str, options: ReadOptions, *, is_folder: bool = False) -> str:
    """One sheet of a workbook, or one format in a folder, counts as a source of its own."""
    parts = [name, options.sheet]
    if is_folder:
        parts.append(options.format)
    return escaped("#".join(part for part in parts if part))


def files_feed(sources: Mapping[str, Source]) -> Feed:
    def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem]:
        for name, source in sources.items():
            for row in source.read(seen, on_read):
                yield name, row

    sizes = [source.size for source in sources.values() if source.size is not None]
    has_pipe = len(sizes) < len(sources)
    if has_pipe:
        return Feed(names=list(sources), size=None, fingerprint=None, read=read)
    fingerprint = digest([source.fingerprint() for source in sources.values()])
    return Feed(names=list(sources), size=sum(sizes), fingerprint=fingerprint, read=read)


def write_prepared(names: list[str], items: Iterable[FeedItem], file: IO[bytes]) -> None:
    """Write a feed as JSON Lines: its names, and then its items. A folder is uploaded this way."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    file.write(orjson.dumps(names, option=options))
    for name, row in items:
        file.write(orjson.dumps([names.index(name), _row_to_json(row)], option=options))


def prepared_feed(path: Path) -> Feed:
    """Open a file that `write_prepared` wrote."""
    with path.open("rb") as file, _refusing_other_files():
        names = [str(name) for name in orjson.loads(file.readline())]

    def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem]:
        with path.open("rb") as lines:
            on_read(len(lines.readline()))
            for line in lines:
                on_read(len(line))
                with _refusing_other_files():
                    name_index, fields = orjson.loads(line)
                    name = names[name_index]
                    row = _row_from_json(fields)
                yield name, row

    size = path.stat().st_size
    return Feed(names=names, size=size, fingerprint=digest((path.name, size)), read=read)


def _row_to_json(row: Found | Rejected) -> dict[str, Any]:
    if isinstance(row, Rejected):
        return vars(row) | {"row": None}
    return {
        "document": row.document,
        "file": escaped(row.file),
        "line": row.line,
        "space_id": row.space_id,
    }


def _row_from_json(fields: Any) -> Found | Rejected:
    if "reason" in fields:
        return Rejected(**fields)
    # An upload is not trusted, so the row gets no entry, and the indexer checks it.
    document = Document(**fields["document"])
    return Found(document, fields["file"], fields["line"], fields.get("space_id"))


@contextmanager
def _refusing_other_files() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InvalidInputError("This file was not prepared by `galvan index --url`.") from error
