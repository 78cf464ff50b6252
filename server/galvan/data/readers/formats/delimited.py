"""CSV and TSV."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from galvan.data.readers.files import BYTE_ORDER_MARK, File, bounded_lines, read_lines
from galvan.data.readers.limits import (
    MAX_COLUMNS,
    MAX_ROW_CHARACTERS,
    MAX_ROW_VALUES,
    ROW_TOO_LARGE,
)
from galvan.data.readers.records import Record
from galvan.data.readers.rows import Row
from galvan.data.readers.tables import find_header, rows_under_header

_SEPARATORS = ",\t;|"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel obeys this first line.
_SAMPLED_LINES = 200
_SAMPLED_CHARACTERS = 1_000_000
_BAD_QUOTING = "a quote is left open, or one inside quotes is not doubled."


def read_comma_separated(file: File) -> Iterator[Row]:
    return _read(file, usual_separator=",")


def read_tab_separated(file: File) -> Iterator[Row]:
    return _read(file, usual_separator="\t")


def read_tsv(path: Path, columns: tuple[str, ...]) -> Iterator[Row]:
    """Yield each line's cells under the given names. A header is a row like any other."""
    _allow_long_cells()
    for number, line in read_lines(path):
        if line.count("\t") >= MAX_ROW_VALUES:
            raise Row(str(path), number, {}).error(ROW_TOO_LARGE)
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t"))]
        row = Row(str(path), number, dict(zip(columns, cells, strict=False)))
        if any(cells[len(columns) :]) or len(cells) < len(columns):
            names = ", ".join(columns)
            raise row.error(f"expected {len(columns)} columns separated by tabs: {names}.")
        yield row


def _allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


def _read(file: File, usual_separator: str) -> Iterator[Row]:
    _allow_long_cells()
    file.make_rereadable()
    sample = _first_lines(file)
    headers = _headers_by_separator(file, sample, usual_separator)
    if not headers:
        return

    def plausibility(separator: str) -> tuple[bool, int]:
        header = headers[separator]
        return header.has_any(file.header_names), header.width

    separator = max(headers, key=plausibility)
    file.layout["separator"] = repr(separator)
    header = headers[separator]
    skip_spaces = any(cell.startswith(" ") for at, cell in header.cells.items() if at > 0)
    header = find_header(_records(sample, separator, skip_spaces), file) or header

    def records() -> Iterator[Record]:
        with file.text(newline="") as text:
            yield from _records(bounded_lines(text), separator, skip_spaces)

    yield from rows_under_header(file, header, records)


def _first_lines(file: File) -> list[str]:
    lines = []
    characters = 0
    with file.text(newline="") as text:
        for line in islice(bounded_lines(text), _SAMPLED_LINES):
            lines.append(line)
            characters += len(line)
            if characters > _SAMPLED_CHARACTERS:
                break
    return lines


def _headers_by_separator(file: File, sample: list[str], usual: str) -> dict[str, Record]:
    """Return the header that each possible separator would give. The likeliest comes first."""
    hint = _SEPARATOR_HINT.fullmatch(sample[0]) if sample else None
    if file.options.delimiter:
        separators = file.options.delimiter
    elif hint:
        separators = hint[1]
    else:
        separators = usual + _SEPARATORS.replace(usual, "")
    headers = {}
    for separator in separators:
        if header := find_header(_records(sample, separator), file):
            headers[separator] = header
    return headers


def _records(text: Iterable[str], separator: str, skip_spaces: bool = False) -> Iterator[Record]:
    """After a fault in quoting, reading starts again at the next line, so that no row is lost."""
    lines = _Lines(text, separator)
    while True:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces, strict=True)
        try:
            for cells in reader:
                if separator == "\t" and _joins_whole_rows(lines.of_record, len(cells)):
                    raise csv.Error
                yield Record.of(lines.first_number, cells)
                lines.end_record()
            return
        except csv.Error:
            yield _unparsed_record(lines, separator)
            lines.retry_from_second_line()


class _Lines:
    """Gives lines to `csv.reader`, and keeps those of the open record, to give them again."""

    def __init__(self, text: Iterable[str], separator: str) -> None:
        self._text = iter(text)
        self._separator = separator
        self._to_reread: deque[str] = deque()
        self._failed_at = 0
        """The number of the furthest line at which a record has failed."""
        self._characters = 0
        self._separators = 0
        self.first_number = 1
        self.of_record: list[str] = []

    @property
    def is_too_large(self) -> bool:
        values = max(self._separators + 1, len(self.of_record))
        return self._characters > MAX_ROW_CHARACTERS or values > MAX_ROW_VALUES

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        # A record goes on past a line only inside quotes. If one that failed was also inside
        # quotes here, this one would fail in the same place, so no line is read a third time.
        if self.of_record and self.first_number < self._failed_at:
            raise csv.Error
        line = self._to_reread.popleft() if self._to_reread else next(self._text)
        if self.first_number == 1 and not self.of_record and _SEPARATOR_HINT.fullmatch(line):
            self.first_number += 1
            line = next(self._text)
        self.of_record.append(line)
        self._characters += len(line)
        self._separators += line.count(self._separator)
        if self.is_too_large:
            raise csv.Error
        return line.removeprefix(BYTE_ORDER_MARK) if len(self.of_record) == 1 else line

    def end_record(self) -> None:
        self.first_number += len(self.of_record)
        self.of_record.clear()
        self._characters = 0
        self._separators = 0

    def retry_from_second_line(self) -> None:
        self._failed_at = max(self._failed_at, self.first_number + len(self.of_record) - 1)
        self._to_reread.extendleft(reversed(self.of_record[1:]))
        del self.of_record[1:]
        self.end_record()


def _unparsed_record(lines: _Lines, separator: str) -> Record:
    """Return the first line of a record that failed, split at every separator."""
    cells = lines.of_record[0].rstrip("\r\n").split(separator, MAX_COLUMNS)
    if lines.is_too_large and len(lines.of_record) == 1:
        fault = ROW_TOO_LARGE
    elif separator == "\t":
        # Many programs write TSV with no quoting, so there a quote is an ordinary character.
        fault = None
    elif lines.is_too_large:
        fault = f"a quote is left open, or {ROW_TOO_LARGE}"
    else:
        fault = _BAD_QUOTING
    return Record.of(lines.first_number, cells, fault)


def _joins_whole_rows(lines: list[str], cell_count: int) -> bool:
    """Whether a TSV record is really several rows, between two quotes that pair up by chance."""
    if len(lines) < 2 or cell_count < 2:
        return False
    return all(line.count("\t") == cell_count - 1 for line in lines)
