"""Chooses a workbook's sheet and reads its cells, in any format. A row's number is its line."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from openpyxl.utils import get_column_letter

from galvan.data.readers import signatures
from galvan.data.readers.files import Expansion, File
from galvan.data.readers.limits import MAX_COLUMNS, MAX_ROW_CHARACTERS, ROW_TOO_LARGE
from galvan.data.readers.merged_cells import Merge, MergedCells
from galvan.data.readers.options import folded
from galvan.data.readers.quoting import printable, quote, quoted
from galvan.data.readers.records import Record
from galvan.data.readers.rows import Row
from galvan.data.readers.tables import find_header, rows_under_header

_MAX_ROWS = 1_048_576  # This is Excel's own limit.
ERROR = "e"
NO_RESULT = "f"

# Many programs that "export to Excel" write text, and give it a workbook's ending.
_START_BYTES = 4096
_SAVE_AS_XLSX = "Open it in a spreadsheet program, and save it as .xlsx"
_TEXT_EXPORTS = {
    rb"(?s)\W*<\?xml.*<(ss:)?Workbook": f"a spreadsheet in XML. {_SAVE_AS_XLSX}",
    rb"(?is)(?=\W*<|MIME-Version).*<(html|table)": f"a web page (HTML). {_SAVE_AS_XLSX}",
    rb"[^\x00-\x08]*[,;\t][^\x00-\x08]*\Z": "CSV or TSV text. Give it the ending .csv",
}


class Cell(NamedTuple):
    column: int
    """The first column is 1."""
    value: Any
    number_format: str
    data_type: str = ""
    """Only `ERROR` and `NO_RESULT`, which is a formula that was never calculated, matter."""
    day_count: float | None = None
    """The number that the file stores, for a date whose format only East Asian Excel defines."""


class Sheet(NamedTuple):
    title: str
    is_visible: bool
    rows: Callable[[], Iterable[tuple[int, Sequence[Cell]]]]
    merges: Callable[[], Iterable[Merge]]


def workbook_rows(file: File, sheets: list[Sheet]) -> Iterator[Row]:
    headers = {}
    expansion = Expansion(file)
    for sheet in _candidate_sheets(file, sheets):
        if header := find_header(_records(file, sheet, expansion), file):
            headers[sheet.title] = header
    if headers:
        title = _choose_sheet(file, headers)
        sheet = next(sheet for sheet in sheets if sheet.title == title)
        yield from _sheet_rows(file, sheet, headers[title])


def refusal(file: File, content: bytes, format_name: str) -> Exception:
    """Return the error for a file that is not the workbook that its name promises."""
    start = content[:_START_BYTES].replace(b"\0", b"")  # UTF-16 then looks like other text.
    if not signatures.describe(content) or b"<" in start[:4]:
        for pattern, description in _TEXT_EXPORTS.items():
            if re.match(pattern, start):
                return file.error(f"cannot be read as {format_name}: it is {description}.")
    return signatures.refusal(file, content, format_name)


def _candidate_sheets(file: File, sheets: list[Sheet]) -> list[Sheet]:
    name = file.options.sheet
    if name is None:
        return [sheet for sheet in sheets if sheet.is_visible]
    named = [sheet for sheet in sheets if folded(sheet.title) == folded(name)]
    if not named:
        titles = quoted([sheet.title for sheet in sheets])
        raise file.error(f"the workbook has no sheet {quote(name)} (found: {titles}).")
    return named


def _choose_sheet(file: File, headers: dict[str, Record]) -> str:
    """Return the title of the one sheet whose header names the text column."""
    wanted = file.header_names
    titles = [title for title, header in headers.items() if header.has_any(wanted)]
    titles = titles or list(headers)
    if len(titles) > 1:
        raise file.error(f"the workbook has the sheets {quoted(titles)}. Choose one with --sheet.")
    title = titles[0]
    file.layout["sheet"] = quote(title)
    if len(headers) > 1:
        file.note("sheets", None, f"only the sheet {quote(title)} is read. See --sheet.")
    return title


def _sheet_rows(file: File, sheet: Sheet, header: Record) -> Iterator[Row]:
    size = file.path.stat().st_size
    last_line = 0  # The first pass finds it, and the second measures progress against it.

    def padded_records() -> Iterator[Record]:
        nonlocal last_line
        for record in _records(file, sheet, Expansion(file)):
            last_line = max(last_line, record.line)
            file.position = size * record.line // last_line
            yield record._replace(length=max(record.length, header.length))

    return rows_under_header(file, header, padded_records, MergedCells(sheet.merges()))


def _records(file: File, sheet: Sheet, expansion: Expansion) -> Iterator[Record]:
    """Any number of cells can share one text, so each use of it counts as expansion."""
    for line, cells in sheet.rows():
        length = max((cell.column for cell in cells), default=0)
        if not 0 < line <= _MAX_ROWS or length > MAX_COLUMNS:
            raise file.error(
                f"a cell is outside a sheet's limits of {_MAX_ROWS:,} rows and {MAX_COLUMNS:,} "
                "columns."
            )
        values = {}
        characters = 0
        for cell in cells:
            value = _value(cell)
            if value != "":
                values[cell.column - 1] = value
            if isinstance(value, str):
                expansion.add(len(value))
                characters += len(value)
            if characters > MAX_ROW_CHARACTERS:
                raise file.error(ROW_TOO_LARGE, line)
        day_counts = {cell.column - 1: cell.day_count for cell in cells if cell.day_count}
        id_cells = values | day_counts if day_counts else None
        yield Record(line, values, length, _fault(line, cells), id_cells)


def _fault(line: int, cells: Sequence[Cell]) -> str | None:
    fault = None
    for cell in cells:
        if cell.data_type == NO_RESULT:
            fault = (
                f"the formula in {get_column_letter(cell.column)}{line} has no saved result. Open "
                "the workbook in a spreadsheet program, and save it."
            )
        elif cell.data_type == ERROR and cell.value != "#N/A":
            error = printable(str(cell.value))
            fault = f"the cell {get_column_letter(cell.column)}{line} holds the error {error}."
    return fault


def _value(cell: Cell) -> Any:
    value = cell.value
    if value is None or cell.data_type == ERROR:
        return ""
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format:
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # It shows 7 as 007.
        return str(value).zfill(len(cell.number_format))
    return value
