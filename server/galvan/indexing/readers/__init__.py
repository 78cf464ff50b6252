"""Streams users' files as documents (`Source`) or as plain rows (`read_rows`)."""

from galvan.indexing.readers.delimited import read_tsv
from galvan.indexing.readers.documents import Found
from galvan.indexing.readers.files import OnRead, read_lines
from galvan.indexing.readers.formats import read_rows
from galvan.indexing.readers.options import ReadOptions
from galvan.indexing.readers.rows import Rejected, Row
from galvan.indexing.readers.seen import SeenIds
from galvan.indexing.readers.source import Source, read_documents

__all__ = [
    "Found",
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
