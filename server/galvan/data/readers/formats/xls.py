"""Excel workbooks in the binary format that was used until 2007."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import olefile
import xlrd
from openpyxl.styles.numbers import is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.merged_cells import Merge
from galvan.data.readers.rows import ReadError, Row
from galvan.data.readers.sheets import ERROR, Cell, Sheet, refusal, workbook_rows

_FORMAT_NAME = "an xls workbook"
_BYTES_PER_CELL = 16  # xlrd holds every cell of a row up to its last, and every row likewise.
_LARGEST_EXACT_INTEGER = 10**15
_SECTOR_BYTES = 512
_SECTOR_COUNTS = struct.Struct("<44xI16xI4xI")  # These are of the three tables of sectors.
_STARTS_OF_RECORDS = (b"\x09\x00", b"\x09\x02", b"\x09\x04", b"\x09\x08")


def read(file: File) -> Iterator[Row]:
    file.make_rereadable()
    # xlrd would print its warnings, which quote the file.
    with file.parsing(_FORMAT_NAME), Path(os.devnull).open("w", errors="replace") as log:
        with _unpacking(file):
            workbook = xlrd.open_workbook(
                file_contents=_records(file),
                logfile=log,
                encoding_override=file.options.encoding,
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
            )
        expansion = Expansion(file)
        sheets = []
        for index in range(workbook.nsheets):
            with _unpacking(file):
                sheet = workbook.sheet_by_index(index)
            expansion.add(_BYTES_PER_CELL * sum(1 + sheet.row_len(at) for at in range(sheet.nrows)))
            sheets.append(
                Sheet(
                    title=sheet.name,
                    is_visible=sheet.visibility == 0,
                    rows=partial(_rows, sheet),
                    merges=partial(_merges, sheet),
                )
            )
        yield from workbook_rows(file, sheets)


@contextmanager
def _unpacking(file: File) -> Iterator[None]:
    """The libraries' own errors, such as "list index out of range", would tell a user nothing."""
    try:
        yield
    except (ReadError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, xlrd.XLRDError) and "encrypted" in str(error):
            raise file.error("the workbook needs a password. Save a copy without one.") from error
        raise file.error("the workbook is cut off or damaged. Get a new copy.") from error


def _records(file: File) -> bytes:
    content = file.read_bytes()
    if content.startswith(_STARTS_OF_RECORDS):  # Before Excel 5, there was no container.
        return content
    if content.startswith(olefile.MAGIC):
        records = _workbook_stream(content)
        if records:
            return records
    raise refusal(file, content, _FORMAT_NAME)


def _workbook_stream(content: bytes) -> bytes | None:
    """xlrd can open the container too, but it goes round a loop of sectors for ever.

    olefile stops at the sizes that the container declares, so those are checked first.
    """
    if _SECTOR_BYTES * max(_SECTOR_COUNTS.unpack_from(content)) > len(content):
        raise ValueError("more sectors are declared than the file holds")
    container = olefile.OleFileIO(io.BytesIO(content))
    for name in filter(container.exists, ("Workbook", "Book")):
        size = container.get_size(name)
        if max(size, container.root.size) > len(content):
            raise ValueError("a stream is declared to be larger than the file")
        records: bytes = container.openstream(name).read()
        if len(records) < size or not records.startswith(_STARTS_OF_RECORDS):
            raise ValueError("the stream is not whole")
        return records
    return None


def _rows(sheet: Any) -> Iterator[tuple[int, list[Cell]]]:
    for at in range(sheet.nrows):
        types = enumerate(sheet.row_types(at))
        columns = [column for column, kind in types if kind != xlrd.XL_CELL_EMPTY]
        yield at + 1, [_cell(sheet.book, column + 1, sheet.cell(at, column)) for column in columns]


def _cell(workbook: Any, column: int, stored: Any) -> Cell:
    value = stored.value
    if stored.ctype == xlrd.XL_CELL_ERROR:
        return Cell(column, xlrd.error_text_from_code.get(value, value), "", ERROR)
    if stored.ctype == xlrd.XL_CELL_BOOLEAN:
        return Cell(column, bool(value), "")
    if stored.ctype not in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return Cell(column, value, "")
    stated_format = workbook.format_map.get(workbook.xf_list[stored.xf_index].format_key)
    number_format = (stated_format and stated_format.format_str) or ""
    if stored.ctype == xlrd.XL_CELL_DATE:
        epoch = MAC_EPOCH if workbook.datemode else WINDOWS_EPOCH
        try:
            value = from_excel(value, epoch, timedelta=is_timedelta_format(number_format))
        except (OverflowError, ValueError):
            return Cell(column, "#VALUE!", "", ERROR)
    elif value.is_integer() and abs(value) < _LARGEST_EXACT_INTEGER:
        value = int(value)
    return Cell(column, value, number_format)


def _merges(sheet: Any) -> Iterator[Merge]:
    for top, below, left, beyond in sheet.merged_cells:
        if top < below and left < beyond:
            yield Merge(range(top + 1, below + 1), range(left, beyond))
