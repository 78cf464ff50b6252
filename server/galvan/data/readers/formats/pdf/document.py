"""Opens a PDF with PDFium, and takes out its pages' lines, its bookmarks and its title."""

import ctypes
import logging
import threading
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from galvan.data.readers.files import File
from galvan.data.readers.formats.pdf.budget import Budget
from galvan.data.readers.formats.pdf.forms import with_typed_values
from galvan.data.readers.formats.pdf.glyphs import read_glyphs
from galvan.data.readers.formats.pdf.layout import lines_in_reading_order
from galvan.data.readers.formats.pdf.lines import Line
from galvan.data.readers.formats.pdf.pieces import pieces_by_direction
from galvan.data.readers.limits import MAX_PDF_BYTES
from galvan.data.readers.quoting import listed_numbers
from galvan.data.readers.signatures import refusal
from galvan.data.readers.titles import one_line

_PDFIUM_LOCK = threading.Lock()
"""PDFium is not thread-safe, even for different files. Its objects are closed under this lock too,
since the garbage collector could close them from any thread."""

_MAX_BOOKMARKS = 100_000
_MAX_HEADING_CHARACTERS = 300
_MARKER_BYTES = 1024  # A PDF's first and last markers lie this close to its ends.

# It warns of odd bookmarks, which only cost their headings.
logging.getLogger("pypdfium2").setLevel(logging.ERROR)


class Bookmark(NamedTuple):
    title: str
    page: int
    top: float | None
    """The height on the page that it leads to, if it names one."""


@dataclass
class Contents:
    title: str
    pages: list[list[Line]] = field(default_factory=list)
    unreadable_pages: list[int] = field(default_factory=list)
    bookmarks: list[Bookmark] = field(default_factory=list)


def read_contents(file: File) -> Contents:
    content = file.read_bytes(MAX_PDF_BYTES)
    budget = Budget(file, content)
    with _PDFIUM_LOCK, file.parsing("a PDF"), closing(_open(file, content)) as document:
        document.init_forms()
        contents = Contents(_title(document))
        damaged_pages = []
        for index in range(len(document)):
            try:
                page = document[index]
            except pdfium.PdfiumError:
                damaged_pages.append(index + 1)
                contents.pages.append([])
                budget.add_page(0, 0)
                continue
            with closing(page):
                _add_page(contents, document, page, budget)
        contents.bookmarks = _bookmarks(document, budget)
        if document.get_formtype() == pdfium_c.FORMTYPE_XFA_FULL:
            file.note("form", None, "its XFA form is not read. Print it to a new PDF first.")
    if damaged_pages:
        if not any(contents.pages):
            raise file.error("cannot be read as a PDF: its pages are damaged.")
        file.note("damage", None, f"some pages are damaged ({listed_numbers(damaged_pages)}).")
    if _is_cut_off(content):
        file.note("end", None, "the PDF may be cut off, so some of its text may be missing.")
    return contents


def _open(file: File, content: bytes) -> pdfium.PdfDocument:
    # PdfDocument(content) would report an earlier file's error for a file with no pages.
    handle = pdfium_c.FPDF_LoadMemDocument64(content, len(content), None)
    if handle:
        return pdfium.PdfDocument(handle)
    error_code = pdfium_c.FPDF_GetLastError()
    if error_code == pdfium_c.FPDF_ERR_PASSWORD:
        raise file.error("the PDF needs a password. Save a copy without one.")
    if error_code == pdfium_c.FPDF_ERR_SECURITY:
        raise file.error("the PDF is locked by a certificate or by DRM. Save a copy without it.")
    if b"%PDF-" not in content[:_MARKER_BYTES]:
        raise refusal(file, content, "a PDF")
    cause = "cut off" if _is_cut_off(content) else "damaged"
    raise file.error(f"cannot be read as a PDF: it is {cause}. Get a new copy.")


def _is_cut_off(content: bytes) -> bool:
    return b"%%EOF" not in content.rstrip(b"\0")[-_MARKER_BYTES:]


def _add_page(
    contents: Contents, document: pdfium.PdfDocument, page: pdfium.PdfPage, budget: Budget
) -> None:
    with closing(page.get_textpage()) as text_page:
        budget.add_page(pdfium_c.FPDFPage_CountObjects(page), text_page.count_chars())
        glyphs = read_glyphs(text_page)
    directions = pieces_by_direction(glyphs)
    directions[0] = with_typed_values(directions.get(0, []), document, page, budget)
    lines = [line for pieces in directions.values() for line in lines_in_reading_order(pieces)]
    budget.add_text(sum(len(line.text) for line in lines))
    contents.pages.append(lines)
    if glyphs.has_unreadable_text:
        contents.unreadable_pages.append(len(contents.pages))


def _title(document: pdfium.PdfDocument) -> str:
    try:
        return str(document.get_metadata_value("Title"))
    except UnicodeError:
        return ""


def _bookmarks(document: pdfium.PdfDocument, budget: Budget) -> list[Bookmark]:
    bookmarks = []
    for item in islice(document.get_toc(), _MAX_BOOKMARKS):
        destination = item.get_dest()
        index = destination.get_index() if destination else None
        try:
            title = item.get_title()
        except UnicodeError:
            continue
        budget.add_text(len(title))
        title = one_line(title[:_MAX_HEADING_CHARACTERS])
        if index is not None and title:
            bookmarks.append(Bookmark(title, index + 1, _top(destination)))
    return bookmarks


def _top(destination: pdfium.PdfDest) -> float | None:
    mode, position = destination.get_view()
    if mode in (pdfium_c.PDFDEST_VIEW_FITH, pdfium_c.PDFDEST_VIEW_FITBH) and position:
        return float(position[0]) or None
    has_x, has_y, has_zoom = (ctypes.c_int() for _ in range(3))
    x, y, zoom = (ctypes.c_float() for _ in range(3))
    pdfium_c.FPDFDest_GetLocationInPage(destination, has_x, has_y, has_zoom, x, y, zoom)
    return y.value if has_y.value and y.value else None
