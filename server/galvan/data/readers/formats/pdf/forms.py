"""What was typed into a form or onto a page. A PDF keeps it apart from the page's own text."""

import ctypes
from collections.abc import Callable
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c

from galvan.data.readers.formats.pdf.budget import Budget
from galvan.data.readers.formats.pdf.pieces import Piece
from galvan.data.readers.titles import one_line

_HIDDEN = pdfium_c.FPDF_ANNOT_FLAG_HIDDEN | pdfium_c.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = pdfium_c.FPDF_FORMFLAG_TEXT_PASSWORD
_TICKED_FIELDS = (pdfium_c.FPDF_FORMFIELD_CHECKBOX, pdfium_c.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICE_FIELDS = (pdfium_c.FPDF_FORMFIELD_COMBOBOX, pdfium_c.FPDF_FORMFIELD_LISTBOX)
_LINE_HEIGHT = 14
_LABEL_DISTANCE = 150


def with_typed_values(
    pieces: list[Piece], document: pdfium.PdfDocument, page: pdfium.PdfPage, budget: Budget
) -> list[Piece]:
    """Add each value at its place, so that it follows the label that is printed beside it."""
    values = []
    for index in range(pdfium_c.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium_c.FPDFPage_GetAnnot(page, index)
        try:
            label, value = _label_and_value(document, annotation)
            box = pdfium_c.FS_RECTF()
            pdfium_c.FPDFAnnot_GetRect(annotation, box)
        finally:
            pdfium_c.FPDFPage_CloseAnnot(annotation)
        budget.add_text(len(label) + len(value))
        if value:
            values.append(_placed(label, value, box, pieces))
    return pieces + values


def _placed(label: str, value: str, box: pdfium_c.FS_RECTF, pieces: list[Piece]) -> Piece:
    left, right = sorted([box.left, box.right])
    bottom, top = sorted([box.bottom, box.top])
    beside = [
        piece
        for piece in pieces
        if bottom <= piece.middle <= top and piece.left < left < piece.right + _LABEL_DISTANCE
    ]
    if not beside:
        text = f"{label}: {value}" if label else value
        return Piece(text, left, top, right, max(bottom, top - _LINE_HEIGHT), len(pieces) + 1)
    printed = max(beside, key=lambda piece: (round(piece.top), piece.left))
    is_labelled = label.casefold() in printed.text.casefold() or printed.text.endswith(":")
    text = value if is_labelled else f"{label}: {value}"
    start = max(left, printed.right + printed.height / 2)
    return printed._replace(text=text, left=start, right=max(right, start))


def _label_and_value(document: pdfium.PdfDocument, annotation: Any) -> tuple[str, str]:
    subtype = pdfium_c.FPDFAnnot_GetSubtype(annotation)
    if pdfium_c.FPDFAnnot_GetFlags(annotation) & _HIDDEN:
        return "", ""
    if subtype == pdfium_c.FPDF_ANNOT_FREETEXT:
        return "", _text(pdfium_c.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if subtype != pdfium_c.FPDF_ANNOT_WIDGET:
        return "", ""
    field = (document.formenv, annotation)
    if not document.formenv or pdfium_c.FPDFAnnot_GetFormFieldType(*field) < 0:
        # Merging files often keeps the fields, but loses the form that lists them.
        description, name, value = (
            _text(pdfium_c.FPDFAnnot_GetStringValue, annotation, key) for key in (b"TU", b"T", b"V")
        )
        return description or name, "" if value == "Off" or _is_secret(annotation) else value
    description = _text(pdfium_c.FPDFAnnot_GetFormFieldAlternateName, *field)
    # A full name is a path, such as "form[0].page[0].city[0]".
    name = _text(pdfium_c.FPDFAnnot_GetFormFieldName, *field).rpartition(".")[2].partition("[")[0]
    return (description or name).rstrip(": "), _value(field)


def _value(field: tuple[Any, Any]) -> str:
    kind = pdfium_c.FPDFAnnot_GetFormFieldType(*field)
    flags = pdfium_c.FPDFAnnot_GetFormFieldFlags(*field)
    if kind in _TICKED_FIELDS:
        if not pdfium_c.FPDFAnnot_IsChecked(*field):
            return ""
        return _text(pdfium_c.FPDFAnnot_GetFormFieldExportValue, *field)
    if kind in _CHOICE_FIELDS:
        chosen = [
            _text(pdfium_c.FPDFAnnot_GetOptionLabel, *field, index)
            for index in range(pdfium_c.FPDFAnnot_GetOptionCount(*field))
            if pdfium_c.FPDFAnnot_IsOptionSelected(*field, index)
        ]
        if chosen:
            return ", ".join(chosen)
    elif kind != pdfium_c.FPDF_FORMFIELD_TEXTFIELD or flags & _PASSWORD:
        return ""
    return _text(pdfium_c.FPDFAnnot_GetFormFieldValue, *field)


def _is_secret(annotation: Any) -> bool:
    flags = ctypes.c_float()
    pdfium_c.FPDFAnnot_GetNumberValue(annotation, b"Ff", flags)
    return bool(int(flags.value) & _PASSWORD)


def _text(getter: Callable[..., int], *arguments: Any) -> str:
    """PDFium's getters first give the size of the buffer that they need."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return one_line(bytes(buffer).decode("utf-16-le", "replace"))
