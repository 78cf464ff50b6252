"""What an indexing run reads: users' files, or rows that `galvan index --url` has prepared."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import orjson
from pydantic import TypeAdapter

from galvan.data.documents import Document, Entry
from galvan.data.dumps import Header
from galvan.data.outline import outline_from_json, outline_to_json
from galvan.data.readers import Found, Note, OnNote, OnRead, ReadOptions, Rejected, SeenIds, Source
from galvan.data.readers.rows import escaped
from galvan.indexing.origins import Origin
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.hashing import digest

_MAX_NAME_LENGTH = 1024
_MAX_PREPARED_SOURCES = 100_000
_MAX_OPTIONS_LENGTH = 32_768
_ORIGINS = TypeAdapter(list[str | Origin])  # The first release wrote only names.
_NOTE = TypeAdapter(Note)
_REJECTED = TypeAdapter(Rejected)
_LOCATION = TypeAdapter(tuple[str, int | None, str | None])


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
    origins: list[Origin]
    size: int | None
    """The number of bytes to read. It is None if a source is a pipe."""
    fingerprint: str | None
    """A hash that changes with the contents, which cursors store. It too is None for a pipe."""
    read: Callable[[SeenIds, OnRead], Iterator[FeedItem[GoodRow]]]
    dump: Header | None = None
    """If the feed is a dump, this describes the collection that it was made from."""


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


def check_options_size(options: ReadOptions) -> None:
    """A job keeps its options, and a collection keeps each folder's."""
    if len(options.model_dump_json(exclude_defaults=True)) > _MAX_OPTIONS_LENGTH:
        raise InvalidInputError(f"options may have at most {_MAX_OPTIONS_LENGTH:,} characters.")


def source_name(name: str, options: ReadOptions, *, is_folder: bool = False) -> str:
    """One sheet of a workbook, or one format in a folder, counts as a source of its own."""
    parts = [name, options.sheet]
    if is_folder:
        parts.append(options.format)
    return escaped("#".join(part for part in parts if part))


def files_feed(
    sources: Mapping[str, Source],
    origins: Sequence[Origin] | None = None,
    *,
    files_may_repeat: bool = True,
) -> Feed[Found]:
    """Two sources may each have a file with one id, since an `Indexer` gives the second another."""

    def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem[Found]]:
        for name, source in sources.items():
            for row in source.read(seen, on_read, files_may_repeat=files_may_repeat):
                yield name, row

    origins = list(origins or (Origin(name=name) for name in sources))
    sizes = [source.size for source in sources.values() if source.size is not None]
    has_pipe = len(sizes) < len(sources)
    if has_pipe:
        return Feed(origins=origins, size=None, fingerprint=None, read=read)
    fingerprint = digest([source.fingerprint() for source in sources.values()])
    return Feed(origins=origins, size=sum(sizes), fingerprint=fingerprint, read=read)


def write_prepared(
    origins: list[Origin],
    items: Iterable[FeedItem[Found]],
    notes: Iterable[Note],
    file: IO[bytes],
) -> None:
    """Write a feed as JSON Lines: its origins, its items, and the notes made in reading them.

    A folder is uploaded this way.
    """
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    header = [origin.model_dump(mode="json", exclude_defaults=True) for origin in origins]
    file.write(orjson.dumps(header, option=options))
    numbers = {origin.name: number for number, origin in enumerate(origins)}
    for name, row in items:
        file.write(orjson.dumps([numbers[name], _row_to_json(row)], option=options))
    for note in notes:
        file.write(orjson.dumps([None, note], option=options))


def prepared_feed(path: Path, on_note: OnNote) -> Feed[Checked]:
    """Open a file that `write_prepared` wrote."""
    with path.open("rb") as file, _refusing_other_files():
        header = _ORIGINS.validate_python(orjson.loads(file.readline()))
    if len(header) > _MAX_PREPARED_SOURCES:
        raise InvalidInputError(f"One upload may hold at most {_MAX_PREPARED_SOURCES:,} paths.")
    origins = [Origin(name=each) if isinstance(each, str) else each for each in header]
    for origin in origins:
        check_source_name(origin.name)
        check_source_name(origin.folder or "")
        check_options_size(origin.options)

    def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem[Checked]]:
        with path.open("rb") as lines:
            on_read(len(lines.readline()))
            for line in lines:
                on_read(len(line))
                with _refusing_other_files():
                    origin_index, fields = orjson.loads(line)
                    if origin_index is None:
                        on_note(_NOTE.validate_python(fields))
                        continue
                    name = origins[origin_index].name
                    row = _row_from_json(fields)
                yield name, row

    size = path.stat().st_size
    return Feed(origins=origins, size=size, fingerprint=digest((path.name, size)), read=read)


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
    location = _LOCATION.validate_python((fields["file"], fields["line"], fields.get("space_id")))
    values = dict(fields["document"])
    values["outline"] = outline_from_json(values.get("outline"))
    document = Document(**values)
    if not isinstance(document.id, str | None):
        raise TypeError
    return check(Found(document, *location))


@contextmanager
def _refusing_other_files() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InvalidInputError("This file was not prepared by `galvan index --url`.") from error
