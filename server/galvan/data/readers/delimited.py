"""CSV and TSV."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from galvan.data.readers.files import File, read_lines
from galvan.data.readers.grids import Record, find_header, grid_rows
from galvan.data.readers.rows import Row

_SEPARATORS = ",\t;|"
_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # a first line that Excel obeys
_LONGEST_CELL = 1 << 26  # bounds what a quote left open can take in


def delimited_rows(file: File, usual: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    file.keep()
    with file.text(newline="") as text:
        top = list(islice(text, 200))
    hint = _HINT.fullmatch(top[0]) if top else None
    choices = file.options.delimiter or (hint[1] if hint else usual + _SEPARATORS)
    headers = {one: find_header(_records(top, one), file.options) for one in choices}
    found = {separator: header for separator, header in headers.items() if header}
    if not found:
        return
    wanted = file.options.content_names
    separator = max(found, key=lambda one: (found[one].names(wanted), found[one].width))
    file.layout["separator"] = repr(separator)
    padded = any(cell.startswith(" ") for cell in found[separator].cells[1:])
    header = find_header(_records(top, separator, padded), file.options) or found[separator]

    def records() -> Iterator[Record]:
        with file.text(newline="") as text:
            yield from _records(text, separator, padded)

    yield from grid_rows(file, header, records)


def _records(text: Iterable[str], separator: str, padded: bool = False) -> Iterator[Record]:
    """After a fault in quoting, reading goes on from the next line, so no row is swallowed."""
    lines = enumerate(text, 1)
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()

    def feed() -> Iterator[str]:
        while entry := again.popleft() if again else next(lines, None):
            if entry[0] > 1 or not _HINT.fullmatch(entry[1]):
                # Files joined end to end keep their byte-order marks.
                line = entry[1] if taken else entry[1].removeprefix("\ufeff")
                taken.append(entry)
                yield line

    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=separator, skipinitialspace=padded, strict=True
            ):
                tabs = {line.count("\t") for _, line in taken} if len(taken) > 1 else None
                if separator == "\t" and len(cells) > 1 and tabs == {len(cells) - 1}:
                    raise csv.Error  # whole rows, between two quotes that pair up by chance
                yield Record(taken[0][0], cells)
                taken.clear()
            return
        except csv.Error:
            (number, line), *rest = taken
            again.extendleft(reversed(rest))
            taken.clear()
            # Many programs write TSV with no quoting, so there a quote is only a character.
            fault = "a quote is left open, or one inside quotes is not doubled."
            cells = line.rstrip("\r\n").split(separator)
            yield Record(number, cells, None if separator == "\t" else fault)


def read_tsv(path: Path, columns: tuple[str, ...]) -> Iterator[Row]:
    """Each line's cells under the given names; a header is a row like any other."""
    for number, line in read_lines(path):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t"))]
        row = Row(str(path), number, dict(zip(columns, cells, strict=False)))
        if any(cells[len(columns) :]) or len(cells) < len(columns):
            names = ", ".join(columns)
            raise row.error(f"expected {len(columns)} columns separated by tabs: {names}.")
        yield row
