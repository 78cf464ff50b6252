"""One path that a user names: a file, a folder, or standard input."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from galvan.data.documents import Document
from galvan.data.format_table import FORMATS, format_by_name
from galvan.data.readers.documents import (
    Found,
    field_roles,
    json_safe_contents,
    to_document,
    with_fields_checked,
    with_own_id,
)
from galvan.data.readers.files import STDIN, File, OnRead
from galvan.data.readers.formats import format_of, is_table, table_rows, whole_file_row
from galvan.data.readers.options import ReadOptions
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import OnNote, ReadError, Rejected, Row
from galvan.data.readers.seen import SeenIds
from galvan_core.support.errors import InvalidInputError

_EXPLAINED_ROWS = 1000
_TYPE_NAMES = {str: "text", int: "number", float: "number", bool: "boolean", dict: "object"}


class _ListedFile(NamedTuple):
    """Stored cursors hold a hash of these fields, so they cannot change."""

    id: str
    size: int
    modified_ns: int


class Source:
    def __init__(
        self,
        path: Path,
        options: ReadOptions | None = None,
        *,
        name: str | None = None,
        on_note: OnNote | None = None,
    ) -> None:
        """Without `on_note`, notes are logged. They quote the files, so a server must give it."""
        if path != STDIN and not path.exists():
            raise InvalidInputError(f"{path} does not exist.")
        self.path = path
        self.options = options or ReadOptions()
        self.skipped: list[str] = []
        """The files in a folder that are of no known type, and its links to other folders."""
        self._name = name or (None if path == STDIN else str(path))
        self._on_note = on_note
        self._is_folder = path != STDIN and path.is_dir()
        self._is_pipe = path == STDIN or not (self._is_folder or path.is_file())
        if self._is_folder:
            self._listing = sorted(self._walk(path))
            self.skipped.sort()
            if not self._listing:
                formats = self.options.format or ", ".join(FORMATS)
                raise InvalidInputError(f"{path} holds no file to read ({formats}).")
        elif self._is_pipe:
            self._listing = [_ListedFile(name or path.name, 0, 0)]
        else:
            self._listing = [_list_file(name or path.name, path)]
        self.size = None if self._is_pipe else sum(listed.size for listed in self._listing)

    def fingerprint(self) -> str | None:
        """Return a hash of the options, and of the files' names, sizes and times when listed."""
        if self._is_pipe:
            return None
        digest = hashlib.sha256(self.options.model_dump_json().encode())
        for listed in self._listing:
            digest.update(ascii(tuple(listed)).encode())
        return digest.hexdigest()

    def read(
        self, seen: SeenIds | None = None, on_read: OnRead | None = None
    ) -> Iterator[Found | Rejected]:
        """Yield every row in a fixed order. With `seen`, a row that repeats an id is rejected."""
        for listed in self._listing:
            file = self._file(listed)
            reported_bytes = 0
            for item, row in self._read_file(file, listed):
                position = file.position if self._is_pipe else min(file.position, listed.size)
                if on_read and position > reported_bytes:
                    on_read(position - reported_bytes)
                    reported_bytes = position
                if seen is not None and row is not None and isinstance(item, Found):
                    item = with_own_id(item, row, self.options, seen)  # noqa: PLW2901
                id_ = item.document.id if isinstance(item, Found) else item.id
                is_repeat = seen is not None and id_ is not None and not seen.add(id_)
                if is_repeat and isinstance(item, Found) and row is not None:
                    yield self._reject_repeat(item, row)
                else:
                    yield item
            if on_read and listed.size > reported_bytes:
                on_read(listed.size - reported_bytes)

    def files(self) -> Iterator[File]:
        """Yield the files in the same order, for callers that read them in their own way."""
        return map(self._file, self._listing)

    def explain(self) -> list[str]:
        """Return lines to print that say how each file would be read."""
        lines = []
        whole_file_counts: Counter[str] = Counter()
        for file in self.files():
            try:
                if is_table(file):
                    file.make_rereadable()
                    lines += _explain_table(file)
                else:
                    whole_file_counts[format_of(file)] += 1
            except ReadError as error:
                if not self._is_folder:
                    raise
                lines.append(str(error))
        name = self._name or "standard input"
        for format_, count in sorted(whole_file_counts.items()):
            lines.append(f"{name}: {count:,} {format_}, one document a file, with its path as id")
        return lines

    def _walk(self, folder: Path) -> Iterator[_ListedFile]:
        try:
            with os.scandir(folder) as scan:
                # Office keeps a lock file, ~$name, beside each open file.
                entries = [entry for entry in scan if not entry.name.startswith((".", "~$"))]
        except OSError as error:
            raise InvalidInputError(f"Cannot list {folder}: {error.strerror}.") from error
        for entry in entries:
            path = Path(entry.path)
            id_ = path.relative_to(self.path).as_posix()
            format_ = format_by_name(entry.name)
            is_wanted = format_ and self.options.format in (None, format_)
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(path)
            elif is_wanted and (entry.is_file() or not path.exists()):
                # A broken link is listed too, so that reading it reports the fault.
                yield _list_file(id_, path)
            else:
                self.skipped.append(id_)

    @cached_property
    def _only_file(self) -> File:
        return File(self.path, self.options, self._name, on_note=self._on_note)

    def _file(self, listed: _ListedFile) -> File:
        if self._is_folder:
            return File(self.path / listed.id, self.options, on_note=self._on_note)
        return self._only_file

    def _read_file(
        self, file: File, listed: _ListedFile
    ) -> Iterator[tuple[Found | Rejected, Row | None]]:
        """Yield each item with its row. An unreadable file in a folder is one item with no row."""
        is_one_document = not is_table(file)
        try:
            if is_one_document:
                row = whole_file_row(file)
                id_ = None if self._is_pipe and self._name is None else listed.id
                row_with_id = replace(row, fields=row.fields | {"id": id_})
                yield to_document(row_with_id, ReadOptions()), row
            else:
                for row in with_fields_checked(file, table_rows(file)):
                    yield to_document(row, self.options), row
        except ReadError as error:
            if not self._is_folder:
                raise
            reason = error.rejected.reason
            if error.rejected.line is not None:
                reason = f"line {error.rejected.line}: {reason}"
            yield Rejected(file.name, None, reason, listed.id if is_one_document else None), None

    def _reject_repeat(self, item: Found, row: Row) -> Rejected:
        id_ = item.document.id
        if row.key(*self.options.id_names) or row.line is None:
            reason = f"the id {quote(id_)} is repeated. Only the first row that has it is read."
        else:
            reason = "a repeated row with no id. Only the first of them is read."
        return Rejected(item.file, item.line, reason, id_, json_safe_contents(row))


def read_documents(path: Path, options: ReadOptions | None = None) -> Iterator[Document]:
    """Yield the documents of a file or a folder, and raise an error at the first bad row."""
    for item in Source(path, options).read():
        if isinstance(item, Rejected):
            raise ReadError(item)
        yield item.document


def _list_file(id_: str, path: Path) -> _ListedFile:
    try:
        status = path.stat()
    except OSError:
        return _ListedFile(id_, 0, 0)
    return _ListedFile(id_, status.st_size, status.st_mtime_ns)


def _explain_table(file: File) -> list[str]:
    roles: dict[str, str] = {}
    types: dict[str, set[str]] = {}
    for row in islice(with_fields_checked(file, table_rows(file)), _EXPLAINED_ROWS):
        if row.fault:
            continue
        roles |= field_roles(row, file.options)
        for key, value in row.fields.items():
            types.setdefault(key, set())
            if value is not None:
                types[key].add(_TYPE_NAMES.get(type(value), "list"))

    layout = "".join(f", {name} {value}" for name, value in file.layout.items())
    lines = [f"{file.name}: {format_of(file)}{layout}"]
    for key, type_names in types.items():
        type_name = file.types.get(key) or " and ".join(sorted(type_names)) or "empty"
        role = roles.get(key) or f"metadata, {type_name}"
        lines.append(f"  {quote(key)}: {role}")
    if "id" not in roles.values():
        lines.append("  no id column: each id is derived from the row's contents")
    return lines
