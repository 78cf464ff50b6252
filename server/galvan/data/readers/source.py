"""One path that a user names: a file, a folder, or standard input."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from galvan.data.documents import Document
from galvan.data.readers.documents import (
    Found,
    contents,
    roles,
    to_document,
    with_fields_checked,
)
from galvan.data.readers.files import STDIN, File, OnRead
from galvan.data.readers.formats import KNOWN, PAGES, format_by_name, format_of, table_rows
from galvan.data.readers.options import ReadOptions
from galvan.data.readers.rows import ReadError, Rejected, Row
from galvan.data.readers.seen import SeenIds
from galvan_core.support.errors import InvalidInputError

_EXPLAINED_ROWS = 1000
_KINDS = {str: "text", int: "number", float: "number", bool: "boolean", dict: "object"}


class _Listed(NamedTuple):
    id: str
    size: int
    changed: int


class Source:
    def __init__(
        self, path: Path, options: ReadOptions | None = None, *, name: str | None = None
    ) -> None:
        if path != STDIN and not path.exists():
            raise InvalidInputError(f"{path} does not exist.")
        self.path, self.options = path, options or ReadOptions()
        self.skipped: list[str] = []
        """The files in a folder that are of no known type, and its links to other folders."""
        self._name = name or (None if path == STDIN else str(path))
        self._is_folder = path != STDIN and path.is_dir()
        self._is_pipe = path == STDIN or not (self._is_folder or path.is_file())
        if self._is_folder:
            self._listing = sorted(self._walk(path))
            self.skipped.sort()
            if not self._listing:
                kinds = self.options.format or KNOWN
                raise InvalidInputError(f"{path} holds no file to read ({kinds}).")
        else:
            id_ = name or path.name
            self._listing = [_Listed(id_, 0, 0) if self._is_pipe else _listed(id_, path)]
        self.size = None if self._is_pipe else sum(listed.size for listed in self._listing)

    def fingerprint(self) -> str | None:
        """Changes with the options, and the files' names, sizes and times as they were listed."""
        if self._is_pipe:
            return None
        digest = hashlib.sha256(self.options.model_dump_json().encode())
        for listed in self._listing:
            digest.update(ascii(tuple(listed)).encode())
        return digest.hexdigest()

    def read(
        self, seen: SeenIds | None = None, on_read: OnRead | None = None
    ) -> Iterator[Found | Rejected]:
        """Every row, in a fixed order. With `seen`, the first row to have an id keeps it."""
        for listed in self._listing:
            file, reported = self._file(listed), 0
            for item, row in self._items(file, listed):
                reached = file.position if self._is_pipe else min(file.position, listed.size)
                if on_read and reached > reported:
                    on_read(reached - reported)
                    reported = reached
                id_ = item.document.id if isinstance(item, Found) else item.id
                is_new = seen is None or id_ is None or seen.add(id_)
                if is_new or isinstance(item, Rejected) or row is None:
                    yield item
                elif row.key(*self.options.id_names) or row.line is None:
                    reason = f"the id {id_!r} is repeated. Only the first row that has it is read."
                    yield Rejected(item.file, item.line, reason, id_, contents(row))
                else:
                    reason = "a repeated row with no id. The first of them stands."
                    yield Rejected(item.file, item.line, reason, id_, contents(row))
            if on_read and listed.size > reported:
                on_read(listed.size - reported)

    def files(self) -> Iterator[File]:
        """For readers of their own, in the same order."""
        return map(self._file, self._listing)

    def explain(self) -> list[str]:
        """How each file would be read, as lines to print."""
        lines, pages = [], Counter[str]()
        for listed in self._listing:
            file = self._file(listed)
            try:
                if (format_ := format_of(file)) in PAGES:
                    pages[format_] += 1
                else:
                    file.keep()
                    lines += _explained(file)
            except ReadError as error:
                if not self._is_folder:
                    raise
                lines.append(str(error))
        for name, count in sorted(pages.items()):
            place = self._name or "standard input"
            lines.append(f"{place}: {count:,} {name}, one document a file, with its path as id")
        return lines

    def _walk(self, folder: Path) -> Iterator[_Listed]:
        try:
            with os.scandir(folder) as scan:
                # Office keeps a lock file, ~$name, beside each open file.
                entries = [entry for entry in scan if not entry.name.startswith((".", "~$"))]
        except OSError as error:
            raise InvalidInputError(f"Cannot list {folder}: {error.strerror}.") from error
        for entry in entries:
            path, format_ = Path(entry.path), format_by_name(entry.name)
            id_ = path.relative_to(self.path).as_posix()
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(path)
            elif not format_ or self.options.format not in (None, format_):
                self.skipped.append(id_)
            elif entry.is_file() or not path.exists():  # a broken link is reported when read
                yield _listed(id_, path)
            else:
                self.skipped.append(id_)

    @cached_property
    def _only_file(self) -> File:
        return File(self.path, self.options, self._name)

    def _file(self, listed: _Listed) -> File:
        return File(self.path / listed.id, self.options) if self._is_folder else self._only_file

    def _items(self, file: File, listed: _Listed) -> Iterator[tuple[Found | Rejected, Row | None]]:
        format_ = format_of(file)
        try:
            if format_ in PAGES:
                row = PAGES[format_](file)
                id_ = None if self._is_pipe and self._name is None else listed.id
                yield to_document(replace(row, fields=row.fields | {"id": id_}), ReadOptions()), row
            else:
                for row in with_fields_checked(file, table_rows(file)):
                    yield to_document(row, self.options), row
        except ReadError as error:
            if not self._is_folder:
                raise
            line, reason = error.rejected.line, error.rejected.reason
            reason = reason if line is None else f"line {line}: {reason}"
            yield Rejected(file.name, None, reason, listed.id if format_ in PAGES else None), None


def read_documents(path: Path, options: ReadOptions | None = None) -> Iterator[Document]:
    """The documents of a file or a folder, up to the first bad row, which raises."""
    for item in Source(path, options).read():
        if isinstance(item, Rejected):
            raise ReadError(item)
        yield item.document


def _listed(id_: str, path: Path) -> _Listed:
    try:
        status = path.stat()
    except OSError:
        return _Listed(id_, 0, 0)
    return _Listed(id_, status.st_size, status.st_mtime_ns)


def _explained(file: File) -> list[str]:
    uses: dict[str, str] = {}
    kinds: dict[str, set[str]] = {}
    for row in islice(with_fields_checked(file, table_rows(file)), _EXPLAINED_ROWS):
        if not row.fault:
            uses |= roles(row, file.options)
            for key, value in row.fields.items():
                kinds.setdefault(key, set()).update(_kind(value))
    layout = "".join(f", {name} {value}" for name, value in file.layout.items())
    lines = [f"{file.name}: {format_of(file)}{layout}"]
    for key, found in kinds.items():
        kind = file.types.get(key) or " and ".join(sorted(found)) or "empty"
        lines.append(f"  {key!r}: {uses.get(key) or f'metadata, {kind}'}")
    if "id" not in uses.values():
        lines.append("  no id column: each id is derived from the row's contents")
    return lines


def _kind(value: Any) -> list[str]:
    return [] if value is None else [_KINDS.get(type(value), "list")]
