"""Lines of text, and how they join into a paragraph."""

import re
from dataclasses import dataclass
from itertools import pairwise

UNSPACED_SCRIPT = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uff60]")
"""Chinese and Japanese, in which a line can end in the middle of a word."""
_LONG_LINE = 50


@dataclass(slots=True, kw_only=True)
class Line:
    text: str
    top: float
    bottom: float
    starts_paragraph: bool
    is_full: bool
    """It is running text that reaches the edge of its column."""


def joined(lines: list[Line]) -> str:
    """Keep the breaks between lines, except where a sentence plainly runs on."""
    lines = [line for line in lines if line.text]
    parts = [line.text for line in lines[:1]]
    parts += [_separator(before, line) + line.text for before, line in pairwise(lines)]
    return "".join(parts)


def _separator(before: Line, line: Line) -> str:
    last = before.text[-1]
    first = line.text[0]
    if not before.is_full:
        return "\n"
    if UNSPACED_SCRIPT.match(last) and UNSPACED_SCRIPT.match(first):
        return ""
    is_unfinished = len(before.text) >= _LONG_LINE and (last.islower() or last == ",")
    return " " if first.islower() or (is_unfinished and first.isalpha()) else "\n"
