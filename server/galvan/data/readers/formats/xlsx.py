"""Excel workbooks. A row's number stands for its line."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

import openpyxl

from galvan.data.readers.files import File
from galvan.data.readers.options import folded
from galvan.data.readers.quoting import printable, quote, quoted
from galvan.data.readers.rows import Row
from galvan.data.readers.tables import Record, find_header, rows_under_header

# Excel stores a control character as its code, such as _x000D_.
_ESCAPED_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read(file: File) -> Iterator[Row]:
    file.make_rereadable()
    with file.parsing("an xlsx workbook"), _open_workbook(file, results=False) as workbook:
        headers = {}
        for sheet in _candidate_sheets(file, workbook):
            if header := find_header(_records(file, sheet), file):
                headers[sheet.title] = header
        if headers:
            title = _choose_sheet(file, headers)
            yield from _sheet_rows(file, workbook[title], headers[title])


@contextmanager
def _open_workbook(file: File, *, results: bool) -> Iterator[Any]:
    """A formula's cell holds either the formula or, with `results`, its saved result."""
    # These warnings are about styles and extensions that saving the workbook would lose.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    # Given a path instead of a stream, openpyxl would refuse an ending that it does not know.
    with (
        file.path.open("rb") as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=results)) as workbook,
    ):
        yield workbook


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
        for record in _records(file, sheet):
            last_line = max(last_line, record.line)
            file.position = size * record.line // last_line
            padding = [""] * (len(header.cells) - len(record.cells))
            yield record._replace(cells=record.cells + padding)

    return rows_under_header(file, header, padded_records)


def _records(file: File, sheet: Any) -> Iterator[Record]:
    """Formulas are read beside their results, to tell a missing result from an empty cell."""
    with ExitStack() as stack:
        result_rows = None
        for line, cells in enumerate(_cell_rows(sheet), 1):
            if result_rows is None and any(cell.data_type == "f" for cell in cells):
                workbook = stack.enter_context(_open_workbook(file, results=True))
                result_rows = islice(_cell_rows(workbook[sheet.title]), line - 1, None)
            results = cells if result_rows is None else next(result_rows)
            yield Record(line, list(map(_value, results)), _fault(cells, results))


def _cell_rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    yield from sheet.iter_rows()


def _fault(cells: Any, results: Any) -> str | None:
    fault = None
    for cell, result in zip(cells, results, strict=True):
        if cell.data_type == "f" and result.value is None and result.data_type == "n":
            fault = (
                f"the formula in {cell.coordinate} has no saved result. Open the workbook in a "
                "spreadsheet program, and save it."
            )
        elif result.data_type == "e" and result.value != "#N/A":
            fault = f"the cell {cell.coordinate} holds the error {printable(str(result.value))}."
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
