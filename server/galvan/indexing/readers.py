"""The public import path of the file readers."""

from galvan.data.readers import (
    Found,
    Note,
    OnRead,
    ReadOptions,
    Rejected,
    Row,
    SeenIds,
    Source,
    read_documents,
    read_lines,
    read_rows,
    read_tsv,
)

__all__ = [
    "Found",
    "Note",
    "OnRead",
    "ReadOptions",
    "Rejected",
    "Row",
    "SeenIds",
    "Source",
    "read_documents",
    "read_lines",
    "read_rows",
    "read_tsv",
]
