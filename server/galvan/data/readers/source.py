"""One path that a user names: a file, a folder, or standard input."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from galvan.data.documents import Document
from galvan.data.format_table import FORMATS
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
from galvan.data.readers.labels import file_metadata, labelled, time_of
from galvan.data.readers.listing import ListedFile, Listing, list_file
from galvan.data.readers.options import ReadOptions, exclusion_spec
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import NO_TEXT, OnNote, ReadError, Rejected, Row
from galvan.data.readers.seen import SeenIds
from galvan_core.support.errors import InvalidInputError

_EXPLAINED_ROWS = 1000
_TYPE_NAMES = {str: "text", int: "number", float: "number", bool: "boolean", dict: "object"}


class Source:
    def __init__(
        self,
        path: Path,
        options: ReadOptions | None = None,
        *,
        name: str | None = None,
        on_note: OnNote | None = None,
        only: Sequence[str] | None = None,
        modified: datetime | Literal["file"] | None = "file",
    ) -> None:
        """Without `on_note`, notes are logged. They quote the files, so a server must give it.

        `only` names the files and subfolders to read in a folder. `name` and `modified` describe
        the original, if the path is a copy of it.
        """
        if path != STDIN and not path.exists():
            raise InvalidInputError(f"{path} does not exist.")
        self.path = path
        self.options = options or ReadOptions()
        self.skipped: list[str] = []
        """The files in a folder that are of no known type, and its links to other folders."""
        self._name = name or (None if path == STDIN else str(path))
        self._on_note = on_note
        self._modified = modified
        self._is_folder = path != STDIN and path.is_dir()
        self._is_pipe = path == STDIN or not (self._is_folder or path.is_file())
        if self._is_folder:
            self._listing = self._list_folder(only)
        elif self._is_pipe:
            self._listing = [ListedFile(name or path.name, 0, 0)]
        elif exclusion_spec(self.options.exclude).match_file(name or _as_typed(path)):
            self._listing = []
        else:
            self._listing = [list_file(name or path.name, path)]
        self.size = None if self._is_pipe else sum(listed.size for listed in self._listing)

    def fingerprint(self) -> str | None:
        """Return a hash of the options, and of the files' names, sizes and times when listed."""
        if self._is_pipe:
            return None
        digest = hashlib.sha256(self.options.identity().encode())
        for listed in self._listing:
            digest.update(ascii(tuple(listed)).encode())
        return digest.hexdigest()

    def read(
        self,
        seen: SeenIds | None = None,
        on_read: OnRead | None = None,
        *,
        files_may_repeat: bool = False,
    ) -> Iterator[Found | Rejected]:
        """Yield every row in a fixed order. With `seen`, a row that repeats an id is rejected.

        With `files_may_repeat`, the id of a file that is one document is left to the caller.
        """
        if not self._listing and not self._is_folder:
            self._only_file.note("excluded", None, "the file is excluded, so nothing was read.")
        for listed in self._listing:
            file = self._file(listed)
            reported_bytes = 0
            for plain, row in self._read_file(file, listed):
                position = file.position if self._is_pipe else min(file.position, listed.size)
                if on_read and position > reported_bytes:
                    on_read(position - reported_bytes)
                    reported_bytes = position
                if plain.line is None:
                    item = labelled(plain, self.options.id_prefix, self._metadata(file, listed))
                    yield item if files_may_repeat else self._unless_repeated(item, row, seen)
                else:
                    item = plain
                    if seen is not None and row is not None and isinstance(item, Found):
                        item = with_own_id(item, row, self.options, seen)
                    item = labelled(item, self.options.id_prefix, self.options.metadata)
                    yield self._unless_repeated(item, row, seen)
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

    def _list_folder(self, only: Sequence[str] | None) -> list[ListedFile]:
        listing = Listing(self.path, self.options)
        for part in [""] if only is None else only:
            listing.add(part)
        if only is None and not listing.files:
            formats = self.options.format or ", ".join(FORMATS)
            cause = " that is not excluded" if self.options.exclude else ""
            raise InvalidInputError(f"{self.path} holds no file to read ({formats}){cause}.")
        self.skipped = sorted(set(listing.skipped))
        return sorted(set(listing.files))

    @cached_property
    def _only_file(self) -> File:
        return File(self.path, self.options, self._name, on_note=self._on_note)

    def _file(self, listed: ListedFile) -> File:
        if self._is_folder:
            return File(self.path / listed.id, self.options, on_note=self._on_note)
        return self._only_file

    def _read_file(
        self, file: File, listed: ListedFile
    ) -> Iterator[tuple[Found | Rejected, Row | None]]:
        """Yield each item with its row. An unreadable file in a folder is one item with no row."""
        is_one_document = not is_table(file)
        is_empty = self._is_folder and listed.size == 0 and file.path.exists()
        try:
            if is_empty and format_of(file) == "code":
                return  # Such files are usual, as __init__.py is.
            if is_empty and is_one_document:
                yield Rejected(file.name, None, NO_TEXT, listed.id), None
            elif is_one_document:
                row = whole_file_row(file)
                id_ = listed.id if self._name else None
                row_with_id = replace(row, fields=row.fields | {"id": id_})
                yield to_document(row_with_id, ReadOptions()), row
            else:
                rows = with_fields_checked(file, iter(()) if is_empty else table_rows(file))
                has_rows = False
                for row in rows:
                    has_rows = True
                    yield to_document(row, self.options), row
                if not has_rows:
                    file.note("empty", None, "the file holds no rows.")
        except ReadError as error:
            if not self._is_folder:
                raise
            reason = error.rejected.reason
            if error.rejected.line is not None:
                reason = f"line {error.rejected.line}: {reason}"
            yield Rejected(file.name, None, reason, listed.id if is_one_document else None), None

    def _metadata(self, file: File, listed: ListedFile) -> dict[str, Any]:
        """Return what is added to the metadata of a file that is one document."""
        if not self._name:
            return self.options.metadata
        modified = self._modified
        if modified == "file":
            modified = None if self._is_pipe else time_of(listed.modified_ns)
        return self.options.metadata | {"file": file_metadata(listed.id, format_of(file), modified)}

    def _unless_repeated(
        self, item: Found | Rejected, row: Row | None, seen: SeenIds | None
    ) -> Found | Rejected:
        id_ = item.document.id if isinstance(item, Found) else item.id
        is_repeat = seen is not None and id_ is not None and not seen.add(id_)
        if is_repeat and isinstance(item, Found) and row is not None:
            return self._reject_repeat(item, row)
        return item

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


def _as_typed(path: Path) -> str:
    """The folders above an absolute path are not the user's to exclude."""
    return path.name if path.is_absolute() else path.as_posix()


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
