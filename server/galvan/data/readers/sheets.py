"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.grids import Record, find_header, grid_rows
from galvan.data.readers.options import folded
from galvan.data.readers.rows import Row

_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores control characters


def sheet_rows(file: File) -> Iterator[Row]:
    file.keep()
    with file.parsing("an xlsx workbook"), ExitStack() as stack:
        book = _open(file, stack, values=False)
        headers = {
            sheet.title: header
            for sheet in _candidates(file, book)
            if (header := find_header(_records(file, sheet), file.options))
        }
        if not headers:
            return
        wanted = file.options.content_names
        fitting = [name for name, header in headers.items() if header.names(wanted)] or [*headers]
        if len(fitting) > 1:
            raise file.error(f"has the sheets {str(fitting)[1:-1]}. Choose one with --sheet.")
        sheet = book[fitting[0]]
        file.layout["sheet"] = repr(sheet.title)
        if len(headers) > 1:
            file.warn("sheets", None, f"only the sheet {sheet.title!r} is read. See --sheet.")
        count = 0

        def records() -> Iterator[Record]:
            nonlocal count
            header, size = headers[sheet.title], file.path.stat().st_size
            for record in _records(file, sheet):
                count = max(count, record.line)
                file.position = size * record.line // count
                padding = [""] * (len(header.cells) - len(record.cells))
                yield record._replace(cells=record.cells + padding)

        yield from grid_rows(file, headers[sheet.title], records)


def _open(file: File, stack: ExitStack, *, values: bool) -> Any:
    import openpyxl

    # They tell of styles and extensions that would be lost in saving.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    stream = stack.enter_context(file.path.open("rb"))  # by name, openpyxl checks the ending
    return stack.enter_context(
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=values))
    )


def _candidates(file: File, book: Any) -> list[Any]:
    if (name := file.options.sheet) is None:
        return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if named := [sheet for sheet in book.worksheets if folded(sheet.title) == folded(name)]:
        return named
    raise file.error(f"has no sheet {name!r} (found: {str(book.sheetnames)[1:-1]}).")


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    yield from sheet.iter_rows()


def _records(file: File, sheet: Any) -> Iterator[Record]:
    """Formulas are read beside their results, to tell a missing result from an empty cell."""
    with ExitStack() as stack:
        results = None
        for number, formulas in enumerate(_cells(sheet), 1):
            if results is None and any(cell.data_type == "f" for cell in formulas):
                values = _open(file, stack, values=True)[sheet.title]
                results = islice(_cells(values), number - 1, None)
            cells, fault = next(results) if results else formulas, None
            for formula, cell in zip(formulas, cells, strict=True):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    fault = f"the formula in {formula.coordinate} has no saved result. Open the "
                    fault += "workbook in a spreadsheet program, and save it."
                elif cell.data_type == "e" and cell.value != "#N/A":
                    fault = f"the cell {formula.coordinate} holds the error {cell.value}."
            yield Record(number, list(map(_value, cells)), fault)


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format:
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # 7, shown as 007
        return str(value).zfill(len(cell.number_format))
    return value
