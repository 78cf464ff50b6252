"""Says which reader reads which ending. A new format takes a row here and a module of its own.

Readers are named and not imported, so that `--help` can list the formats without loading them.
"""

from pathlib import Path
from typing import NamedTuple


class FileFormat(NamedTuple):
    endings: tuple[str, ...]
    reader: str
    """A function in `galvan.data.readers.formats`, as "module:function". It takes a `File`."""
    is_table: bool
    """A table's reader yields rows. Any other returns one row, which is the whole file."""


FORMATS = {
    "jsonl": FileFormat((".jsonl", ".ndjson"), "json_lines:read", is_table=True),
    "json": FileFormat((".json",), "json_file:read", is_table=True),
    "csv": FileFormat((".csv",), "delimited:read_comma_separated", is_table=True),
    "tsv": FileFormat((".tsv", ".tab"), "delimited:read_tab_separated", is_table=True),
    "parquet": FileFormat((".parquet",), "parquet:read", is_table=True),
    "xlsx": FileFormat((".xlsx", ".xlsm"), "xlsx:read", is_table=True),
    "txt": FileFormat((".txt",), "text:read", is_table=False),
    "md": FileFormat((".md", ".markdown"), "markdown:read", is_table=False),
    "html": FileFormat((".html", ".htm"), "html:read", is_table=False),
    "pdf": FileFormat((".pdf",), "pdf:read", is_table=False),
    "docx": FileFormat((".docx", ".docm"), "office.word:read", is_table=False),
    "pptx": FileFormat((".pptx", ".pptm", ".ppsx"), "office.slides:read", is_table=False),
}


def ending_of(file_name: str) -> str:
    """Return the ending in lower case, without a final ".gz"."""
    return Path(file_name.lower().removesuffix(".gz")).suffix


def format_by_name(file_name: str) -> str | None:
    ending = ending_of(file_name)
    for name, file_format in FORMATS.items():
        if ending in file_format.endings:
            return name
    return None
