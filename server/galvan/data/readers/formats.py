"""Which reader reads which file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from galvan.data.readers.columns import with_given_types
from galvan.data.readers.delimited import delimited_rows
from galvan.data.readers.files import File
from galvan.data.readers.json_rows import json_lines_rows, json_rows
from galvan.data.readers.options import Format, ReadOptions
from galvan.data.readers.pages import html_page, markdown_page, pdf_page, text_page
from galvan.data.readers.parquet import parquet_rows
from galvan.data.readers.rows import Row
from galvan.data.readers.sheets import sheet_rows

_TABLES: dict[Format, Callable[[File], Iterator[Row]]] = {
    "jsonl": json_lines_rows,
    "json": json_rows,
    "csv": partial(delimited_rows, usual=","),
    "tsv": partial(delimited_rows, usual="\t"),
    "parquet": parquet_rows,
    "xlsx": sheet_rows,
}
PAGES: dict[Format, Callable[[File], Row]] = {
    "txt": text_page,
    "md": markdown_page,
    "html": html_page,
    "pdf": pdf_page,
}
"""Formats in which a file is one document."""

_ENDINGS: dict[str, Format] = {f".{name}": name for name in (*_TABLES, *PAGES)}
_ENDINGS |= {".ndjson": "jsonl", ".tab": "tsv", ".xlsm": "xlsx", ".markdown": "md", ".htm": "html"}
KNOWN = ", ".join((*_TABLES, *PAGES))


def format_by_name(name: str) -> Format | None:
    return _ENDINGS.get(Path(name.lower().removesuffix(".gz")).suffix)


def format_of(file: File) -> Format:
    found = file.options.format or format_by_name(file.name)
    if found is None and file.name.lower().endswith(".npy"):
        raise file.error("a .npy file has no text to index. Embed to .parquet or .jsonl instead.")
    if found is None and Path(file.name.lower().removesuffix(".gz")).suffix:
        raise file.error(f"unknown type of file. If it is one of {KNOWN}, give --format.")
    return found or "jsonl"  # a pipe, or a file with no ending


def table_rows(file: File) -> Iterator[Row]:
    """Every row, those with a fault too."""
    if (format_ := format_of(file)) not in _TABLES:
        raise file.error(f"holds no rows. If it is one of {', '.join(_TABLES)}, give --format.")
    return with_given_types(file, _TABLES[format_](file))


def read_rows(path: Path, options: ReadOptions | None = None) -> Iterator[Row]:
    """The rows of a file in any table format, up to the first bad one, which raises.

    In CSV, TSV and xlsx, the header is the row that has one of `options.text_fields`, or a usual
    name for text, and those columns stay text.
    """
    for row in table_rows(File(path, options or ReadOptions())):
        if row.fault:
            raise row.error(row.fault)
        yield row
