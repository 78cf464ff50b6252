"""Joins glyphs into pieces: runs of words on one line, with no gap wide enough for a gutter."""

import re
import unicodedata
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from galvan.data.readers.formats.pdf.glyphs import Glyphs
from galvan.data.readers.formats.pdf.lines import UNSPACED_SCRIPT
from galvan.data.readers.superscripts import RAISE, with_superscripts_apart

# These gaps are in heights of the text.
_WORD_GAP = 0.15
_PIECE_GAP = 0.75
_LEAST_GAP = 0.05
_RAISED = 0.15
_MOST_KERNS = 0.1
"""The share of a page's spaces that may be taken for kerning."""
_KERNED_PAIR = re.compile(r"(?![fj])[A-Za-z](?![fj])[a-z]")
"""An italic f or j reaches across a real space."""
_ANGLE_STEP = 15
_DOWNWARDS = 270
_COMPATIBILITY_FORMS = re.compile(r"[\u2f00-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]+")
"""Ligatures, the shapes of Arabic letters, and radicals that stand in for Chinese characters."""
_LEADER = re.compile(r" ?\.(?: ?\.){4,} ?")
_INVISIBLE = re.compile(r"\xad(?!$)|[\u200b\ufeff]")


class Piece(NamedTuple):
    """Its sides are those that it has once the page is turned so that it reads upright."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    order: int
    """Its place in the order in which the file draws."""

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


def pieces_by_direction(glyphs: Glyphs) -> dict[float, list[Piece]]:
    """Return the pieces at each angle of writing, the most used angle first."""
    angles = np.round(glyphs.angles / _ANGLE_STEP) * _ANGLE_STEP % 360
    if _is_written_downwards(glyphs):
        angles[angles == 0] = _DOWNWARDS
    directions, counts = np.unique(angles, return_counts=True)
    result = {}
    for angle in directions[np.argsort(-counts, kind="stable")]:
        chosen = np.flatnonzero(angles == angle)
        result[float(angle)] = _pieces(_upright(glyphs, chosen, angle))
    return result


def _is_written_downwards(glyphs: Glyphs) -> bool:
    """Chinese and Japanese can be, with each glyph upright."""
    if len(UNSPACED_SCRIPT.findall("".join(glyphs.texts))) <= len(glyphs.texts) / 2:
        return False
    steps = np.abs(np.diff(glyphs.boxes[glyphs.angles == 0], axis=0))
    return bool(np.sum(steps[:, 1] > steps[:, 0]) > len(steps) / 2)


def _upright(glyphs: Glyphs, chosen: NDArray[np.intp], degrees: float) -> Glyphs:
    """Return the chosen glyphs, turned so that they run from left to right."""
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    corners = glyphs.boxes[chosen][:, [[0, 1], [0, 3], [2, 1], [2, 3]]] @ rotation  # [glyphs, 4, 2]
    left, bottom = corners.min(axis=1).T
    right, top = corners.max(axis=1).T
    return replace(
        glyphs,
        texts=[glyphs.texts[index] for index in chosen.tolist()],
        follows_space=glyphs.follows_space[chosen],
        follows_guessed_space=glyphs.follows_guessed_space[chosen],
        boxes=np.stack([left, top, right, bottom], axis=1),
        anchors=glyphs.anchors[chosen] @ rotation,
        angles=glyphs.angles[chosen] - degrees,
    )


def _pieces(glyphs: Glyphs) -> list[Piece]:
    left, top, right, bottom = glyphs.boxes.T
    heights = np.maximum(top - bottom, 1e-3)
    # Each of these has one value for each pair of neighbours. The gap holds in either direction.
    larger = np.maximum(heights[1:], heights[:-1])
    gaps = np.maximum(left[1:] - right[:-1], left[:-1] - right[1:]) / larger
    overlaps = np.minimum(top[:-1] - bottom[1:], top[1:] - bottom[:-1])
    breaks = (gaps > _PIECE_GAP) | (overlaps < 0.4 * np.minimum(heights[1:], heights[:-1]))
    spaces = _spaces(glyphs, np.where(breaks, np.inf, gaps)) | _after_marks(glyphs, heights)
    spaced = glyphs.texts.copy()
    for index in np.flatnonzero(spaces & ~breaks).tolist():
        spaced[index] += " "
    for index in np.flatnonzero(_before_raised(glyphs, heights) & ~spaces & ~breaks).tolist():
        spaced[index] += RAISE

    pieces: list[Piece] = []
    starts = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(spaced)]
    lefts, tops, rights, bottoms = glyphs.boxes.T.tolist()
    for start, end in pairwise(starts):
        # Medians, since a raised or a very tall glyph must not move its line.
        middle = (end - start) // 2
        piece = Piece(
            text=_plain(with_superscripts_apart("".join(spaced[start:end]))),
            left=min(lefts[start:end]),
            top=sorted(tops[start:end])[middle],
            right=max(rights[start:end]),
            bottom=sorted(bottoms[start:end])[middle],
            order=len(pieces),
        )
        if piece.text:
            pieces.append(piece)
    return pieces


def _spaces(glyphs: Glyphs, gaps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return whether a word ends between each pair of neighbours. TeX draws no spaces at all."""
    # Letters that are all set apart, as in some headings, are still one word.
    padded = np.pad(gaps, 1, constant_values=np.inf)
    letter_spacing = np.minimum(padded[:-2], padded[2:]).clip(0)
    drawn = glyphs.follows_space[1:]
    guessed = glyphs.follows_guessed_space[1:] & np.isfinite(gaps)
    if drawn.sum() > guessed.sum() / 2:
        # PDFium's guesses split the words of some scanners, which do draw their spaces.
        guessed &= gaps > _LEAST_GAP + letter_spacing
    spaces: NDArray[np.bool_] = drawn | guessed | (gaps > _WORD_GAP + letter_spacing)
    # Ghostscript kerns with spaces of no width. If many have none, the font's widths are wrong.
    kerns = np.flatnonzero(drawn & (np.abs(gaps) < _LEAST_GAP))
    if len(kerns) <= _MOST_KERNS * spaces.sum():
        for index in kerns.tolist():
            spaces[index] = not _KERNED_PAIR.fullmatch("".join(glyphs.texts[index : index + 2]))
    return spaces


def _before_raised(glyphs: Glyphs, heights: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return where smaller, raised text starts, such as an exponent or a footnote's mark."""
    rises = np.diff(glyphs.anchors[:, 1])
    return (rises > _RAISED * heights[:-1]) & (heights[1:] < 0.9 * heights[:-1])


def _after_marks(glyphs: Glyphs, heights: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return where a word starts right after a raised mark."""
    rises = np.diff(glyphs.anchors[:, 1])
    drops = (rises < -_RAISED * heights[1:]) & (heights[1:] > 1.1 * heights[:-1])
    for index in np.flatnonzero(drops).tolist():
        drops[index] = glyphs.texts[index].isalnum() and glyphs.texts[index + 1].isalpha()
    return drops


def _plain(text: str) -> str:
    text = _LEADER.sub(" ... ", text)  # A table of contents has far more dots than words.
    if text.isascii():
        return text.strip()
    # PDFium gives some characters as two halves, and a font's table can give only one half.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _COMPATIBILITY_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()
