"""CSV and TSV."""

import csv
from collections.abc import Iterator
from pathlib import Path

from galvan.indexing.readers.files import read_lines
from galvan.indexing.readers.rows import Row


def read_tsv(path: Path, columns: tuple[str, ...]) -> Iterator[Row]:
    """Each line's cells under the given names; a header is a row like any other."""
    for number, line in read_lines(path):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t"))]
        row = Row(str(path), number, dict(zip(columns, cells, strict=False)))
        if any(cells[len(columns) :]) or len(cells) < len(columns):
            names = ", ".join(columns)
            raise row.error(f"expected {len(columns)} columns separated by tabs: {names}.")
        yield row
