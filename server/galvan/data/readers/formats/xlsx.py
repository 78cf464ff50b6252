"""Excel workbooks in Open XML, both transitional and strict."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time, timedelta
from functools import partial
from typing import IO, Any
from xml.parsers import expat

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import from_excel
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_STYLE, REL_NS, SHEET_MAIN_NS

from galvan.data.readers.archives import CheckedArchive
from galvan.data.readers.files import File
from galvan.data.readers.formats.xlsx_styles import only_number_formats
from galvan.data.readers.limits import MAX_DOCUMENT_BYTES, MB
from galvan.data.readers.merged_cells import Merge
from galvan.data.readers.rows import Row
from galvan.data.readers.sheets import NO_RESULT, Cell, Sheet, refusal, workbook_rows

_FORMAT_NAME = "an xlsx workbook"
# Excel stores a control character as its code, such as _x000D_.
_ESCAPED_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_STRICT_DECLARATION = re.compile(
    rb"""(xmlns[:\w]*=["'])http://purl\.oclc\.org/ooxml/"""
    rb"(spreadsheetml/main|officeDocument/relationships)"
)
_TRANSITIONAL_NAMESPACES = {
    b"spreadsheetml/main": SHEET_MAIN_NS.encode(),
    b"officeDocument/relationships": REL_NS.encode(),
}
# A file does not spell out these built-in formats, such as 2024年5月1日, and openpyxl lacks them.
_EAST_ASIAN_DATE_FORMATS = {*range(27, 37), *range(50, 59)}
_JUST_BELOW_A_SECOND = re.compile(r".*:\d\d\.9999\d*")
_MILLISECOND = timedelta(milliseconds=1)


def read(file: File) -> Iterator[Row]:
    file.make_rereadable()
    with file.parsing(_FORMAT_NAME), _open_workbook(file) as workbook:
        sheets = [
            Sheet(
                title=sheet.title,
                is_visible=sheet.sheet_state == "visible",
                rows=partial(_stored_rows, sheet),
                merges=partial(_merges, sheet),
            )
            for sheet in workbook.worksheets
        ]
        yield from workbook_rows(file, sheets)


@contextmanager
def _open_workbook(file: File) -> Iterator[Any]:
    # These warnings are about what saving the workbook would lose, and they quote it.
    warnings.filterwarnings("ignore", module="openpyxl")
    # Given a path instead of a stream, openpyxl would refuse an ending that it does not know.
    with file.path.open("rb") as stream:
        try:
            archive = _Archive(stream, file, streamed_tags=("row", "si"))
        except zipfile.BadZipFile:
            raise _refusal(file) from None
        with archive:
            reader = ExcelReader(stream, read_only=True, data_only=True, keep_links=False)
            reader.archive = archive
            try:
                reader.read()
            except (KeyError, OSError):  # The archive has no workbook in it.
                if "xl/workbook.xml" in archive.namelist():
                    raise
                raise _refusal(file) from None
            yield reader.wb


def _refusal(file: File) -> Exception:
    with file.path.open("rb") as stream:
        return refusal(file, stream.read(MAX_DOCUMENT_BYTES), _FORMAT_NAME)


class _Archive(CheckedArchive):
    """Shows a strict workbook as a transitional one. openpyxl knows only those namespaces."""

    is_strict = False

    def open(self, name: str | zipfile.ZipInfo, *args: Any, **kwargs: Any) -> IO[bytes]:
        stream = super().open(name, *args, **kwargs)
        if name == ARC_STYLE:
            with stream:
                return io.BytesIO(only_number_formats(stream.read()))
        start, count = _STRICT_DECLARATION.subn(
            lambda match: match[1] + _TRANSITIONAL_NAMESPACES[match[2]], stream.read(MB)
        )
        if count:
            self.is_strict = True
        return io.BufferedReader(_Joined(start, stream))


class _Joined(io.RawIOBase):
    """Some bytes, and then a stream."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)

    def close(self) -> None:
        self._rest.close()
        super().close()


def _stored_rows(sheet: Any) -> Iterator[tuple[int, list[Cell]]]:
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
        parser.is_strict = workbook._archive.is_strict
        for line, cells in parser.parse():
            parser.row_dimensions.clear()  # It would keep every row's height.
            yield line, [_cell(ReadOnlyCell(sheet, **cell)) for cell in cells]


def _cell(stored: Any) -> Cell:
    value = stored.value
    if isinstance(value, str):
        value = _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) in (int, float) and stored.style_array.numFmtId in _EAST_ASIAN_DATE_FORMATS:
        with suppress(OverflowError, ValueError):
            moment = from_excel(value, stored.parent.parent.epoch)
            return Cell(stored.column, moment, "", day_count=value)
    needs_format = type(value) in (int, datetime)
    number_format = stored.number_format if needs_format else ""
    return Cell(stored.column, value, number_format, stored.data_type)


class _ResultParser(WorkSheetParser):
    """Reads a formula as its saved result."""

    is_strict = False

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        is_empty = cell["value"] is None and cell["data_type"] == "n"
        if is_empty and element.find(FORMULA_TAG) is not None:
            cell["data_type"] = NO_RESULT
        elif self.is_strict and isinstance(cell["value"], datetime | time):
            cell["value"] = _rounded(cell["value"], element.findtext(VALUE_TAG))
        return cell


def _rounded(moment: datetime | time, written: str) -> datetime | time:
    """In a strict workbook, Excel writes 08:00 as 07:59:59.9999997, which openpyxl cuts short."""
    if not _JUST_BELOW_A_SECOND.fullmatch(written):
        return moment
    if isinstance(moment, time):
        return (datetime.combine(datetime.min, moment) + _MILLISECOND).time()
    return moment + _MILLISECOND


def _merges(sheet: Any) -> list[Merge]:
    """They are listed after the rows, so this takes a pass of its own."""
    merges = []

    def add_merge(name: str, attributes: dict[str, str]) -> None:
        if name.rpartition(":")[2] == "mergeCell":
            left, top, right, bottom = range_boundaries(attributes["ref"])
            if left and top and right and bottom and left <= right and top <= bottom:
                merges.append(Merge(range(top, bottom + 1), range(left - 1, right)))

    parser = expat.ParserCreate()
    parser.StartElementHandler = add_merge
    with sheet._get_source() as source:
        while block := source.read(MB):
            parser.Parse(block)
    return merges
