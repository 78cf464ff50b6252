"""The glyphs of a page, each with its text and its place."""

import ctypes
import re
import sys
from dataclasses import dataclass

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c
from numpy.typing import NDArray

from galvan.data.readers.formats.pdf import symbols

_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")
_FONT_NAME_BYTES = 256
_ENOUGH_TO_JUDGE = 20
_FARTHEST = 1e7


@dataclass(frozen=True)
class Glyphs:
    """They are in the order in which the file draws them. Spaces are not among them."""

    texts: list[str]
    follows_space: NDArray[np.bool_]
    follows_guessed_space: NDArray[np.bool_]
    """The file draws no space before it, but PDFium takes the gap for one."""
    boxes: NDArray[np.float64]
    """[glyphs, 4]: left, top, right and bottom. Heights grow upwards."""
    anchors: NDArray[np.float64]
    """[glyphs, 2]: a point on the glyph's baseline."""
    angles: NDArray[np.float64]
    """The direction of writing, in degrees anticlockwise."""
    has_unreadable_text: bool


def read_glyphs(text_page: pdfium.PdfTextPage) -> Glyphs:
    handle = text_page.raw
    codes = [
        chr(min(pdfium_c.FPDFText_GetUnicode(handle, index), sys.maxunicode))
        for index in range(text_page.count_chars())
    ]
    unnamed = {
        index
        for index, code in enumerate(codes)
        if pdfium_c.FPDFText_HasUnicodeMapError(handle, index)
        or (_NOT_TEXT.match(code) and code not in "\t\r\n")
    }
    shown = [index for index, code in enumerate(codes) if index in unnamed or not code.isspace()]
    boxes, anchors, angles = _places(text_page, shown)
    texts = codes.copy()
    accents = _accents(codes, shown, boxes)
    has_unreadable_text = _name_glyphs(text_page, texts, sorted(unnamed), len(shown))
    for accent, letter in accents.items():
        if texts[letter]:
            texts[letter] = texts[letter].replace("ı", "i") + symbols.ACCENTS[codes[accent]]
            texts[accent] = ""
            for between in range(min(accent, letter) + 1, max(accent, letter)):
                texts[between] = ""

    is_kept = np.array([bool(texts[index].strip()) for index in shown], dtype=bool)
    kept = np.array(shown, dtype=int)[is_kept]
    is_space = np.array([text.isspace() for text in texts], dtype=bool)
    is_guess = np.zeros_like(is_space)
    for index in np.flatnonzero(is_space).tolist():
        is_guess[index] = pdfium_c.FPDFText_IsGenerated(handle, index)
    return Glyphs(
        texts=[texts[index] for index in kept],
        follows_space=np.diff(np.cumsum(is_space & ~is_guess)[kept], prepend=0) > 0,
        follows_guessed_space=np.diff(np.cumsum(is_guess)[kept], prepend=0) > 0,
        boxes=boxes[is_kept],
        anchors=anchors[is_kept],
        angles=angles[is_kept],
        has_unreadable_text=has_unreadable_text,
    )


def _places(
    text_page: pdfium.PdfTextPage, indexes: list[int]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    handle = text_page.raw
    boxes = (pdfium_c.FS_RECTF * len(indexes))()
    matrices = (pdfium_c.FS_MATRIX * len(indexes))()
    for index, box, matrix in zip(indexes, boxes, matrices, strict=True):
        pdfium_c.FPDFText_GetLooseCharBox(handle, index, box)
        pdfium_c.FPDFText_GetMatrix(handle, index, matrix)
    directions, _, anchors = np.hsplit(_as_array(matrices, 6), 3)  # Each is [glyphs, 2].
    for position in np.flatnonzero(directions[:, 0] < 0):
        # A negative size turns the glyph round once more.
        if pdfium_c.FPDFText_GetFontSize(handle, indexes[position]) < 0:
            directions[position] *= -1
    return _as_array(boxes, 4), anchors, np.degrees(np.arctan2(directions[:, 1], directions[:, 0]))


def _as_array(structures: "ctypes.Array[ctypes.Structure]", width: int) -> NDArray[np.float64]:
    values = np.frombuffer(bytes(structures), np.float32).astype(np.float64)
    return np.nan_to_num(values).clip(-_FARTHEST, _FARTHEST).reshape(-1, width)


def _accents(codes: list[str], shown: list[int], boxes: NDArray[np.float64]) -> dict[int, int]:
    """Map the index of each accent that is drawn over or under a letter to that letter's."""
    accents = {}
    for position, index in enumerate(shown):
        if codes[index] not in symbols.ACCENTS:
            continue
        left, top, right, bottom = boxes[position]
        for neighbour in (position + 1, position - 1):
            if 0 <= neighbour < len(shown) and codes[shown[neighbour]].isalpha():
                box = boxes[neighbour]
                is_near = abs(box[1] - top) < max(top - bottom, box[1] - box[3])
                if is_near and box[0] < (left + right) / 2 < box[2]:
                    accents[index] = shown[neighbour]
                    break
    return accents


def _name_glyphs(
    text_page: pdfium.PdfTextPage, texts: list[str], unnamed: list[int], glyph_count: int
) -> bool:
    """Replace codes with text. Return whether much had to be left out, as it means nothing."""
    unknown = []
    for index in unnamed:
        if pdfium_c.FPDFText_IsHyphen(text_page.raw, index):
            texts[index] = "-"
        elif (symbol := symbols.math_symbol(_font_name(text_page, index), texts[index])) is None:
            unknown.append(index)
        else:
            texts[index] = symbol
    is_most = len(unknown) > 0.5 * glyph_count
    is_much = is_most or len(unknown) >= max(_ENOUGH_TO_JUDGE, 0.1 * glyph_count)
    is_unreadable = is_much and not symbols.reads_as_text("".join(texts[i] for i in unknown))
    for index in unknown:
        neighbours = texts[max(index - 1, 0) : index] + texts[index + 1 : index + 2]
        symbol = symbols.text_symbol(texts[index], is_in_word=any(map(str.isalpha, neighbours)))
        texts[index] = " " if is_unreadable else symbol
    return is_unreadable


def _font_name(text_page: pdfium.PdfTextPage, index: int) -> str:
    name = ctypes.create_string_buffer(_FONT_NAME_BYTES)
    pdfium_c.FPDFText_GetFontInfo(text_page.raw, index, name, len(name), None)
    return name.value.decode("latin-1")
