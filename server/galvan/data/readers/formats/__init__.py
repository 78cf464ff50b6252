"""One module for each file format. This module finds a file's reader in the table, and calls it."""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from galvan.data.format_table import FORMATS, ending_of, format_by_name
from galvan.data.readers.conversion import with_given_types
from galvan.data.readers.dump_rows import without_dump_fields
from galvan.data.readers.files import File
from galvan.data.readers.formats.partitions import with_partitions
from galvan.data.readers.options import ReadOptions
from galvan.data.readers.rows import Row
from galvan.data.readers.signatures import OLD_OFFICE_ENDINGS, check_is_not_another_type

_TABLES_OF_TEXT = ("csv", "tsv", "json", "jsonl")


def format_of(file: File) -> str:
    if format_name := file.options.format or format_by_name(file.name):
        return format_name
    if file.name.lower().endswith(".npy"):
        raise file.error("a .npy file has no text to index. Embed to .parquet or .jsonl instead.")
    if description := OLD_OFFICE_ENDINGS.get(ending_of(file.name)):
        raise file.error(f"this is {description}.")
    if ending_of(file.name):
        known = ", ".join(FORMATS)
        raise file.error(f"unknown type of file. If it is one of {known}, give --format.")
    return "jsonl"  # This is a pipe, or a file with no ending.


def is_table(file: File) -> bool:
    """Whether the file holds rows. If it does not, it is one document."""
    return FORMATS[format_of(file)].is_table


def table_rows(file: File) -> Iterator[Row]:
    """Return every row of a table, including those that have a fault."""
    if not is_table(file):
        tables = ", ".join(name for name in FORMATS if FORMATS[name].is_table)
        raise file.error(f"the file holds no rows. If it is one of {tables}, give --format.")
    if format_of(file) in _TABLES_OF_TEXT:
        check_is_not_another_type(file, format_of(file).upper())
    rows = without_dump_fields(file, _call_reader(file))
    # A dataset's fields decide its task, which a folder such as `score=0.9` must not change.
    if not file.for_dataset or format_of(file) == "parquet":
        rows = with_partitions(file, rows)
    return with_given_types(file, rows)


def whole_file_row(file: File) -> Row:
    """Return the text and the title of a file that is one document."""
    row: Row = _call_reader(file)
    return row


def read_rows(path: Path, options: ReadOptions | None = None) -> Iterator[Row]:
    """Yield the rows of a file in any table format. The first bad row raises an error.

    In CSV, TSV and workbooks, the header is the row that has one of `options.text_fields`, or a
    usual name for text. Those columns stay text.
    """
    for row in table_rows(File(path, options or ReadOptions())):
        if row.fault:
            raise row.error(row.fault)
        yield row


def _call_reader(file: File) -> Any:
    reader = resolve_name(f"{__name__}.{FORMATS[format_of(file)].reader}")
    return reader(file)
