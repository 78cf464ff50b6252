"""Excel workbooks. A row's number stands for its line."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from galvan.data.readers.archives import CheckedArchive
from galvan.data.readers.files import Expansion, File
from galvan.data.readers.limits import MAX_COLUMNS, MAX_ROW_CHARACTERS, ROW_TOO_LARGE
from galvan.data.readers.options import folded
from galvan.data.readers.quoting import printable, quote, quoted
from galvan.data.readers.rows import Row
from galvan.data.readers.tables import Record, find_header, rows_under_header

_MAX_ROWS = 1_048_576  # This is Excel's own limit.
# Excel stores a control character as its code, such as _x000D_.
_ESCAPED_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read(file: File) -> Iterator[Row]:
    file.make_rereadable()
    with file.parsing("an xlsx workbook"), _open_workbook(file) as workbook:
        headers = {}
        expansion = Expansion(file)
        for sheet in _candidate_sheets(file, workbook):
            if header := find_header(_records(file, sheet, expansion), file):
                headers[sheet.title] = header
        if headers:
            title = _choose_sheet(file, headers)
            yield from _sheet_rows(file, workbook[title], headers[title])


@contextmanager
def _open_workbook(file: File) -> Iterator[Any]:
    # These warnings are about what saving the workbook would lose, and they quote it.
    warnings.filterwarnings("ignore", module="openpyxl")
    # Given a path instead of a stream, openpyxl would refuse an ending that it does not know.
    with (
        file.path.open("rb") as stream,
        CheckedArchive(stream, file, streamed_tags=("row", "si")) as archive,
    ):
        reader = ExcelReader(stream, read_only=True, data_only=True, keep_links=False)
        reader.archive = archive
        reader.read()
        yield reader.wb


def _candidate_sheets(file: File, workbook: Any) -> list[Any]:
    name = file.options.sheet
    if name is None:
        return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    sheets = [sheet for sheet in workbook.worksheets if folded(sheet.title) == folded(name)]
    if not sheets:
        titles = quoted(workbook.sheetnames)
        raise file.error(f"the workbook has no sheet {quote(name)} (found: {titles}).")
    return sheets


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


def _sheet_rows(file: File, sheet: Any, header: Record) -> Iterator[Row]:
    size = file.path.stat().st_size
    last_line = 0  # The first pass finds it, and the second measures progress against it.

    def padded_records() -> Iterator[Record]:
        nonlocal last_line
        for record in _records(file, sheet, Expansion(file)):
            last_line = max(last_line, record.line)
            file.position = size * record.line // last_line
            yield record._replace(length=max(record.length, header.length))

    return rows_under_header(file, header, padded_records)


def _records(file: File, sheet: Any, expansion: Expansion) -> Iterator[Record]:
    """Any number of cells can share one text, so each use of it counts as expansion."""
    for line, cells in _stored_rows(sheet):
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
        yield Record(line, values, length, _fault(cells))


def _stored_rows(sheet: Any) -> Iterator[tuple[int, list[ReadOnlyCell]]]:
    """Yield only the rows and cells that the file holds.

    openpyxl's public `iter_rows` fills every gap, so one far cell would cost millions of others.
    """
    workbook = sheet.parent
    with sheet._get_source() as source:
        parser = _ResultParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        for line, cells in parser.parse():
            parser.row_dimensions.clear()  # It would keep every row's height.
            yield line, [ReadOnlyCell(sheet, **cell) for cell in cells]


class _ResultParser(WorkSheetParser):
    """Reads a formula as its saved result. One that has none keeps the type "f"."""

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        is_empty = cell["value"] is None and cell["data_type"] == "n"
        if is_empty and element.find(FORMULA_TAG) is not None:
            cell["data_type"] = "f"
        return cell


def _fault(cells: list[ReadOnlyCell]) -> str | None:
    fault = None
    for cell in cells:
        if cell.data_type == "f":
            fault = (
                f"the formula in {cell.coordinate} has no saved result. Open the workbook in a "
                "spreadsheet program, and save it."
            )
        elif cell.data_type == "e" and cell.value != "#N/A":
            fault = f"the cell {cell.coordinate} holds the error {printable(str(cell.value))}."
    return fault


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format:
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # It shows 7 as 007.
        return str(value).zfill(len(cell.number_format))
    return value
