"""What an indexing run reads: users' files, or rows that `galvan index --url` has prepared."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import orjson
from pydantic import TypeAdapter

from galvan.data.documents import Document, Entry
from galvan.data.outline import outline_from_json, outline_to_json
from galvan.data.readers import Found, OnRead, ReadOptions, Rejected, SeenIds, Source
from galvan.data.readers.rows import escaped
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.hashing import digest

_MAX_NAME_LENGTH = 1024
_MAX_PREPARED_SOURCES = 100_000
_NAMES = TypeAdapter(list[str])
_REJECTED = TypeAdapter(Rejected)
_ORIGIN = TypeAdapter(tuple[str, int | None, str | None])


@dataclass(frozen=True)
class Checked:
    """A row in the form in which it is stored, which takes far less memory than its document."""

    entry: Entry
    file: str
    line: int | None
    space_id: str | None

    @property
    def id(self) -> str:
        return self.entry.id


GoodRow = TypeVar("GoodRow", Found, Checked)
FeedItem = tuple[str, GoodRow | Rejected]
"""The name of a source, and one of its rows."""


@dataclass(frozen=True, kw_only=True)
class Feed(Generic[GoodRow]):
    names: list[str]
    """The names of its sources, which documents keep so that they can be pruned."""
    size: int | None
    """The number of bytes to read. It is None if a source is a pipe."""
    fingerprint: str | None
    """A hash that changes with the contents, which cursors store. It too is None for a pipe."""
    read: Callable[[SeenIds, OnRead], Iterator[FeedItem[GoodRow]]]


def check(row: Found | Checked | Rejected) -> Checked | Rejected:
    """Apply the checks that do not depend on the collection."""
    if not isinstance(row, Found):
        return row
    document = row.document
    dimensions = 0 if document.vector is None else len(document.vector)
    try:
        entry = row.entry or Entry.of(document, dimensions)
    except InvalidInputError as error:
        return Rejected(row.file, row.line, str(error), document.id)
    return Checked(entry, row.file, row.line, row.space_id)


def check_source_name(name: str) -> None:
    """Every document stores its source's name, and a job keeps its file's."""
    if len(name) > _MAX_NAME_LENGTH:
        raise InvalidInputError(
            f"The name of a file or a source may have at most {_MAX_NAME_LENGTH:,} characters."
        )


def source_name(name: str, options: ReadOptions, *, is_folder: bool = False) -> str:
    """One sheet of a workbook, or one format in a folder, counts as a source of its own."""
    parts = [name, options.sheet]
    if is_folder:
        parts.append(options.format)
    return escaped("#".join(part for part in parts if part))


def files_feed(sources: Mapping[str, Source]) -> Feed[Found]:
    def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem[Found]]:
        for name, source in sources.items():
            for row in source.read(seen, on_read):
                yield name, row

    sizes = [source.size for source in sources.values() if source.size is not None]
    has_pipe = len(sizes) < len(sources)
    if has_pipe:
        return Feed(names=list(sources), size=None, fingerprint=None, read=read)
    fingerprint = digest([source.fingerprint() for source in sources.values()])
    return Feed(names=list(sources), size=sum(sizes), fingerprint=fingerprint, read=read)


def write_prepared(names: list[str], items: Iterable[FeedItem[Found]], file: IO[bytes]) -> None:
    """Write a feed as JSON Lines: its names, and then its items. A folder is uploaded this way."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    file.write(orjson.dumps(names, option=options))
    numbers = {name: number for number, name in enumerate(names)}
    for name, row in items:
        file.write(orjson.dumps([numbers[name], _row_to_json(row)], option=options))


def prepared_feed(path: Path) -> Feed[Checked]:
    """Open a file that `write_prepared` wrote."""
    with path.open("rb") as file, _refusing_other_files():
        names = _NAMES.validate_python(orjson.loads(file.readline()))
    if len(names) > _MAX_PREPARED_SOURCES:
        raise InvalidInputError(f"One upload may hold at most {_MAX_PREPARED_SOURCES:,} paths.")
    for name in names:
        check_source_name(name)

    def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem[Checked]]:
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
        "document": vars(row.document) | {"outline": outline_to_json(row.document.outline)},
        "file": escaped(row.file),
        "line": row.line,
        "space_id": row.space_id,
    }


def _row_from_json(fields: Any) -> Checked | Rejected:
    """An upload is not trusted, so every field is checked."""
    if "reason" in fields:
        return _REJECTED.validate_python(fields)
    origin = _ORIGIN.validate_python((fields["file"], fields["line"], fields.get("space_id")))
    values = dict(fields["document"])
    document = Document(**values | {"outline": outline_from_json(values.get("outline"))})
    if not isinstance(document.id, str | None):
        raise TypeError
    return check(Found(document, *origin))


@contextmanager
def _refusing_other_files() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InvalidInputError("This file was not prepared by `galvan index --url`.") from error
