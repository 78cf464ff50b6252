"""Writes a dump's file, and knows one when it is given to be read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Protocol

from galvan.data.documents import Entry
from galvan.data.dumps import json_lines, parquet
from galvan.data.dumps.rows import DumpRow, Header, entry_of, header_of, to_rows
from galvan.data.format_table import format_by_name
from galvan.data.readers.files import STDIN, File
from galvan.data.readers.formats import format_of
from galvan.data.readers.options import ReadOptions
from galvan.data.readers.rows import ReadError, Rejected
from galvan_core.support.errors import ConflictError, InvalidInputError, StorageError
from galvan_core.support.extras import require
from galvan_core.support.files import replacing


class _Format(Protocol):
    def write(self, path: Path, rows: Iterable[DumpRow]) -> None: ...

    def is_dump(self, file: File) -> bool: ...

    def count(self, file: File) -> int: ...

    def read(self, file: File) -> Iterator[tuple[int, DumpRow | None]]: ...


_FORMATS: dict[str, _Format] = {"jsonl": json_lines, "parquet": parquet}


class Dump:
    """A dump whose header is valid, and which has as many rows as that says."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._format = _FORMATS[format_of(file)]
        line, first_row = next(self._format.read(file), (None, None))
        if first_row is None:
            raise file.error("the dump is damaged. Its first row is not valid JSON.", line)
        try:
            self.header = header_of(first_row)
        except InvalidInputError as error:
            raise file.error(str(error), line) from None
        is_empty = first_row.get("id") is None and not self.header.documents
        count = self._format.count(file) - is_empty
        if count != self.header.documents:
            raise file.error(
                f"the dump should hold {self.header.documents:,} documents, but holds {count:,}. "
                "It was cut short or changed. To read it as it is, correct `collection.documents` "
                "in its first row."
            )

    def read(self) -> Iterator[tuple[int, Entry | Rejected]]:
        """Yield each document with its passages, after the number of its line or row."""
        name = self.file.name
        for line, row in islice(self._format.read(self.file), self.header.documents):
            if row is None:
                yield line, Rejected(name, line, "the row is damaged. It is not valid JSON.")
                continue
            item: Entry | Rejected
            try:
                item = entry_of(row, self.header.dimensions)
            except InvalidInputError as error:
                id_ = row.get("id")
                item = Rejected(name, line, str(error), id_ if isinstance(id_, str) else None)
            yield line, item

    def entries(self) -> Iterator[Entry]:
        """Like `read`, but raise an error at the first damaged row."""
        for _, item in self.read():
            if isinstance(item, Rejected):
                raise ReadError(item)
            yield item


def open_dump(
    path: Path, options: ReadOptions | None = None, name: str | None = None
) -> Dump | None:
    """Return None for any other file, and for a folder or a pipe."""
    file = File(path, options or ReadOptions(), name)
    return Dump(file) if _is_dump(file) else None


def _is_dump(file: File) -> bool:
    if file.path == STDIN or not file.path.is_file():
        return False
    with suppress(ReadError):  # The usual readers say what is wrong with such a file.
        format_ = _FORMATS.get(format_of(file))
        return format_ is not None and format_.is_dump(file)
    return False


def check_output(path: Path) -> str:
    """Refuse a path that a dump cannot be written to, and return the format that it names."""
    format_name = format_by_name(path.name)
    if format_name not in _FORMATS or path.suffix.lower() == ".gz":
        raise InvalidInputError(f"{path} names no format. End it with .jsonl or .parquet.")
    if format_name == "parquet":
        require("parquet", "Writing Parquet")
    if not path.parent.is_dir():
        raise InvalidInputError(f"The folder {path.parent} does not exist.")
    is_empty = path.is_file() and not path.stat().st_size
    if path.exists() and not (is_empty or _is_dump(File(path, ReadOptions()))):
        raise ConflictError(f"{path} exists, and is not an earlier dump. Choose another name.")
    return format_name


def write_dump(path: Path, header: Header, entries: Iterable[Entry]) -> None:
    """The file gets its name only once it is whole."""
    format_ = _FORMATS[check_output(path)]
    try:
        with replacing(path) as draft:
            format_.write(draft, to_rows(header, entries))
    except OSError as error:
        raise StorageError(f"Cannot write {path} ({error.strerror or error}).") from error
