"""Streams users' files as documents (`Source`) or as plain rows (`read_rows`)."""

from galvan.data.readers.documents import Found
from galvan.data.readers.files import OnRead, read_lines
from galvan.data.readers.formats import read_rows
from galvan.data.readers.formats.delimited import read_tsv
from galvan.data.readers.options import ReadOptions
from galvan.data.readers.rows import Note, OnNote, Rejected, Row
from galvan.data.readers.seen import SeenIds
from galvan.data.readers.source import Source, read_documents

__all__ = [
    "Found",
    "Note",
    "OnNote",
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
