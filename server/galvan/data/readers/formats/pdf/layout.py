"""Puts a page's pieces in reading order: from the top down, and column by column.

A gutter is an upright strip that no piece crosses for a run of rows. Tables have such strips too
and are read row by row, so a strip counts only if running text stands on both sides of it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median

from galvan.data.readers.formats.pdf.lines import Line
from galvan.data.readers.formats.pdf.pieces import Piece

Row = list[Piece]
"""The pieces at one height, from left to right."""

_MAX_DEPTH = 8
_MAX_GUTTERS_TRIED = 6
_MAX_ROWS_IN_A_CELL = 15
_MIN_PROSE_CHARACTERS = 15
_MIN_LIST_CHARACTERS = 8
_LONGEST_BULLET = 4
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff]")


def lines_in_reading_order(pieces: list[Piece]) -> list[Line]:
    text = "".join(piece.text for piece in pieces)
    if len(_RIGHT_TO_LEFT.findall(text)) > len(text) / 2:
        pieces = [piece._replace(left=-piece.right, right=-piece.left) for piece in pieces]
    return [line for region in _regions(_rows(pieces), 0) for line in _lines(region)]


def _rows(pieces: list[Piece]) -> list[Row]:
    rows: list[Row] = []
    for piece in sorted(pieces, key=lambda piece: -piece.middle):
        first = rows[-1][0] if rows else None
        if first and first.middle - piece.middle <= 0.5 * min(first.height, piece.height):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [sorted(row, key=lambda piece: piece.left) for row in rows]


def _gap(above: Row, below: Row) -> float:
    """Return the space between two rows, in heights of the smaller text."""
    upper = max(above, key=lambda piece: len(piece.text))
    lower = max(below, key=lambda piece: len(piece.text))
    return (upper.bottom - lower.top) / max(min(upper.height, lower.height), 1e-3)


def _regions(rows: list[Row], depth: int) -> Iterator[list[Row]]:
    """Yield the parts that have no columns, in order."""
    gutters = _gutters(rows) if depth < _MAX_DEPTH else []
    if not gutters:
        if rows:
            yield rows
        return
    x, start, end = max(gutters, key=lambda gutter: gutter[2] - gutter[1])
    left, right = _sides(rows[start:end], x)
    for part in (rows[:start], _rows(left), _rows(right), rows[end:]):
        yield from _regions(part, depth + 1)


def _sides(rows: list[Row], x: float) -> tuple[list[Piece], list[Piece]]:
    pieces = [piece for row in rows for piece in row]
    return [piece for piece in pieces if piece.left < x], [p for p in pieces if p.left >= x]


def _gutters(rows: list[Row]) -> list[tuple[float, int, int]]:
    """Return each gutter's place, its first row, and the row after its last."""
    edges = Counter(
        round(piece.left)
        for row in rows
        for piece in row
        if len(piece.text) >= _MIN_LIST_CHARACTERS
    )
    gutters = []
    for edge, count in edges.most_common(_MAX_GUTTERS_TRIED):
        if count < 2:
            break
        x = edge - 2.0
        is_crossed = [any(piece.left < x < piece.right for piece in row) for row in rows]
        for crossed, run in groupby(range(len(rows)), key=is_crossed.__getitem__):
            indexes = list(run)
            if not crossed:
                start, end = _trimmed(rows, indexes[0], indexes[-1] + 1, x)
                if _are_columns(rows[start:end], x):
                    gutters.append((x, start, end))
    return gutters


def _trimmed(rows: list[Row], start: int, end: int, x: float) -> tuple[int, int]:
    """Leave out a header, a footer and the next part's heading, which only happen not to cross."""

    def stands_apart(outer: int, inner: int) -> bool:
        gap = _gap(rows[outer], rows[outer + 1])
        return gap > 0.8 and gap > 2 * _gap(rows[inner], rows[inner + 1])

    def is_flush(row: Row) -> bool:
        """Whether something in the row starts where the right column does."""
        return any(x <= piece.left < x + 2 * piece.height for piece in row)

    if end - start > 3 and stands_apart(start, start + 1) and not is_flush(rows[start]):
        start += 1
    if end - start > 3 and stands_apart(end - 2, end - 3) and not is_flush(rows[end - 1]):
        end -= 1
    if end < len(rows):
        for index in range(end - 1, max(start + 1, end - 4), -1):
            if rows[index][-1].left >= x:
                break
            if stands_apart(index - 1, index - 2):
                return start, index
    return start, end


def _are_columns(rows: list[Row], x: float) -> bool:
    left, right = _sides(rows, x)
    if not left or not right:
        return False
    # These are the lines that border on the gutter.
    before = [[piece for piece in row if piece.left < x][-1] for row in _rows(left)]
    after = [row[0] for row in _rows(right)]
    if min(len(before), len(after)) < 2:
        return False
    if sum(piece.text.endswith(":") for piece in before) > len(before) / 2:
        return False  # These are labels, with their values beside them.
    in_order = sorted(left + right, key=lambda piece: piece.order)
    runs = [list(run) for _, run in groupby(in_order, key=lambda piece: piece.left < x)]
    if sum(len(run) > 1 for run in runs) == 2 and len(runs) <= 4:
        # The file draws one side and then the other, so short lines are enough.
        return min(_usual_length(before), _usual_length(after)) >= _MIN_LIST_CHARACTERS
    return _is_prose(before) and _is_prose(after) and not _is_drawn_by_cell(runs, x)


def _usual_length(lines: list[Piece]) -> float:
    return median(len(line.text) for line in lines)


def _is_prose(lines: list[Piece]) -> bool:
    """Running text has long lines of words, most of which fill their column."""
    widths = sorted(line.right - line.left for line in lines)
    text = "".join(line.text for line in lines)
    return (
        _usual_length(lines) >= _MIN_PROSE_CHARACTERS
        and median(widths) >= 0.7 * widths[len(widths) * 9 // 10]
        and sum(map(str.isalpha, text)) > 0.6 * len(text)
        and (text.count(" ") >= 2 * len(lines) or not text.isascii())
    )


def _is_drawn_by_cell(runs: list[list[Piece]], x: float) -> bool:
    """Whether the file draws several lines on the left, then those beside them, and so on down."""
    pairs = [(left, right) for left, right in pairwise(runs) if left[0].left < x]
    level = [
        (left, right)
        for left, right in pairs
        if abs(left[0].middle - right[0].middle) < left[0].height / 2
    ]
    wrapped = [pair for pair in level if min(len(_rows(cell)) for cell in pair) > 1]
    return len(wrapped) >= 2 and len(level) > 0.7 * len(pairs)


def _with_cells_whole(rows: list[Row]) -> list[Row]:
    """Where a table's cells have several lines, follow the file, which draws them cell by cell."""
    placed = sorted(
        ((piece, index) for index, row in enumerate(rows) for piece in row),
        key=lambda item: item[0].order,
    )
    joins_previous = [False] * len(rows)
    for (piece, lower), (following, upper) in pairwise(placed):
        is_next_cell = following.left >= piece.right and following.order == piece.order + 1
        if is_next_cell and 0 < lower - upper < _MAX_ROWS_IN_A_CELL and piece.text[-1] != ":":
            joins_previous[upper + 1 : lower + 1] = [True] * (lower - upper)
    groups: list[list[Row]] = []
    for row, joins in zip(rows, joins_previous, strict=True):
        if not joins:
            groups.append([])
        groups[-1].append(row)
    return [row for group in groups for row in (_as_drawn(group) if group[1:] else group)]


def _as_drawn(rows: list[Row]) -> list[Row]:
    lines: list[Row] = []
    for piece in sorted((piece for row in rows for piece in row), key=lambda piece: piece.order):
        last = lines[-1][-1] if lines else None
        if last and piece.left >= last.left and piece.bottom < last.top and piece.top > last.middle:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return lines


def _lines(region: list[Row]) -> list[Line]:
    rows = _with_cells_whole(region)
    gaps = [_gap(above, below) for above, below in pairwise(rows)]
    # Lines may be double-spaced, so a paragraph's gap is measured against the usual one.
    usual_gap = min(max(sorted(gaps)[len(gaps) // 4], 0), 1.5) if gaps else 0
    left_edge = min(row[0].left for row in rows)
    right_edge = sorted(row[-1].right for row in rows)[len(rows) * 9 // 10]
    lines = []
    for row, gap in zip(rows, [float("inf"), *gaps], strict=True):
        text = _row_text(row)
        is_full = row[-1].right >= right_edge - 0.25 * (right_edge - left_edge)
        is_running_text = len(row) == 1 or (len(row) == 2 and len(row[0].text) <= _LONGEST_BULLET)
        is_running_text &= len(text) >= _MIN_PROSE_CHARACTERS and " ... " not in text
        line = Line(
            text=text,
            top=row[0].top,
            bottom=row[0].bottom,
            starts_paragraph=gap > usual_gap + 0.35,
            is_full=is_full and is_running_text,
        )
        lines.append(line)
    return lines


def _row_text(row: Row) -> str:
    """Pieces that touch are parts of one word, which the file drew at different times."""
    parts = [row[0].text]
    for before, piece in pairwise(row):
        touches = abs(piece.left - before.right) < 0.08 * min(before.height, piece.height)
        is_level = abs(piece.middle - before.middle) < 0.2 * piece.height
        parts.append(piece.text if touches and is_level else f" {piece.text}")
    return "".join(parts)
