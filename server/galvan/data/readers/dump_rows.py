"""Reads a dump as an ordinary table, where it cannot be restored: in a folder or a pipe, say."""

from collections.abc import Iterator

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row

MARK = "galvan_dump"
"""Every row of a dump starts with this key, which holds the number of the dump's format."""

_DOCUMENT_FIELDS = ("id", "title", "text", "metadata")
_NOTE = (
    "only the ids, titles, texts and metadata of this dump are read. To keep its vectors too, "
    "give `galvan index` its path and no other."
)


def without_dump_fields(file: File, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        if MARK in row.fields:
            file.note("dump", None, _NOTE)
            fields = {name: row.fields.get(name) for name in _DOCUMENT_FIELDS}
            yield Row(row.file, row.line, fields, row.fault)
        else:
            yield row
