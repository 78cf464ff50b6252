"""CSV and TSV."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from galvan.data.readers.files import BYTE_ORDER_MARK, File, read_lines
from galvan.data.readers.rows import Row
from galvan.data.readers.tables import Record, find_header, rows_under_header

_SEPARATORS = ",\t;|"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel obeys this first line.
_SAMPLED_LINES = 200
_MAX_CELL_CHARACTERS = 1 << 26  # This limits how much an unclosed quote can take in.


def read_comma_separated(file: File) -> Iterator[Row]:
    return _read(file, usual_separator=",")


def read_tab_separated(file: File) -> Iterator[Row]:
    return _read(file, usual_separator="\t")


def read_tsv(path: Path, columns: tuple[str, ...]) -> Iterator[Row]:
    """Yield each line's cells under the given names. A header is a row like any other."""
    for number, line in read_lines(path):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t"))]
        row = Row(str(path), number, dict(zip(columns, cells, strict=False)))
        if any(cells[len(columns) :]) or len(cells) < len(columns):
            names = ", ".join(columns)
            raise row.error(f"expected {len(columns)} columns separated by tabs: {names}.")
        yield row


def _read(file: File, usual_separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    file.make_rereadable()
    with file.text(newline="") as text:
        sample = list(islice(text, _SAMPLED_LINES))
    headers = _headers_by_separator(file, sample, usual_separator)
    if not headers:
        return

    def plausibility(separator: str) -> tuple[bool, int]:
        header = headers[separator]
        return header.has_any(file.header_names), header.width

    separator = max(headers, key=plausibility)
    file.layout["separator"] = repr(separator)
    header = headers[separator]
    skip_spaces = any(cell.startswith(" ") for cell in header.cells[1:])
    header = find_header(_records(sample, separator, skip_spaces), file) or header

    def records() -> Iterator[Record]:
        with file.text(newline="") as text:
            yield from _records(text, separator, skip_spaces)

    yield from rows_under_header(file, header, records)


def _headers_by_separator(file: File, sample: list[str], usual: str) -> dict[str, Record]:
    """Return the header that each possible separator would give. The likeliest comes first."""
    hint = _SEPARATOR_HINT.fullmatch(sample[0]) if sample else None
    if file.options.delimiter:
        separators = file.options.delimiter
    elif hint:
        separators = hint[1]
    else:
        separators = usual + _SEPARATORS
    headers = {}
    for separator in separators:
        if header := find_header(_records(sample, separator), file):
            headers[separator] = header
    return headers


def _records(text: Iterable[str], separator: str, skip_spaces: bool = False) -> Iterator[Record]:
    """After a fault in quoting, reading starts again at the next line, so that no row is lost."""
    numbered_lines = enumerate(text, 1)
    record_lines: list[tuple[int, str]] = []
    lines_to_reread: deque[tuple[int, str]] = deque()

    def next_line() -> tuple[int, str] | None:
        return lines_to_reread.popleft() if lines_to_reread else next(numbered_lines, None)

    def lines() -> Iterator[str]:
        for number, line in iter(next_line, None):
            if number == 1 and _SEPARATOR_HINT.fullmatch(line):
                continue
            starts_record = not record_lines
            record_lines.append((number, line))
            yield line.removeprefix(BYTE_ORDER_MARK) if starts_record else line

    while True:
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=skip_spaces, strict=True)
        try:
            for cells in reader:
                if separator == "\t" and _joins_whole_rows(record_lines, len(cells)):
                    raise csv.Error
                first_number, _ = record_lines[0]
                yield Record(first_number, cells)
                record_lines.clear()
            return
        except csv.Error:
            first_number, first_line = record_lines[0]
            lines_to_reread.extendleft(reversed(record_lines[1:]))
            record_lines.clear()
            cells = first_line.rstrip("\r\n").split(separator)
            # Many programs write TSV with no quoting, so there a quote is an ordinary character.
            fault = "a quote is left open, or one inside quotes is not doubled."
            yield Record(first_number, cells, None if separator == "\t" else fault)


def _joins_whole_rows(record_lines: list[tuple[int, str]], cell_count: int) -> bool:
    """Whether a TSV record is really several rows, between two quotes that pair up by chance."""
    if len(record_lines) < 2 or cell_count < 2:
        return False
    return all(line.count("\t") == cell_count - 1 for _, line in record_lines)
