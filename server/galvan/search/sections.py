"""Reads an outline: the parts that no passage crosses, and the section that holds a passage."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from galvan.data.outline import Outline, Section
from galvan_core.support.arrays import Span

# This is one line, with the underline that some markup puts below a heading.
_HEADING_LINE = re.compile(r"([^\n]{1,1000}+)(?:\n {0,3}[=~^-]{2,}+[ \r]*+)?$", re.MULTILINE)
_NOT_WORD = re.compile(r"[\W_]+")


@dataclass(frozen=True, kw_only=True)
class Part:
    """A section, together with the headings before it that have no text of their own."""

    start: int
    body: int
    """Where its opening headings end. It is `start` if it opens with none."""
    end: int
    section: Section


def parts(text: str, outline: Outline) -> Iterator[Part]:
    """Yield the parts that are not blank, without the white space around them."""
    sections = [Section(start=0), *outline.sections]
    ends = [*(section.start for section in outline.sections), len(text)]
    waiting: Part | None = None  # This holds only headings, and waits for some text to join.
    for section, section_end in zip(sections, ends, strict=True):
        start, end = stripped(text, section.start, section_end)
        if start == end:
            continue
        body = _heading_end(text, start, end, section.heading)
        has_text = body < end
        if waiting and waiting.section.page == section.page:
            body = body if body > start else waiting.end
            start = waiting.start
        elif waiting:
            yield waiting
        part = Part(start=start, body=body, end=end, section=section)
        waiting = None if has_text else part
        if has_text:
            yield part
    if waiting:
        yield waiting


def section_of(span: Span, text: str, outline: Outline | None) -> Section:
    """Return the section that gives a passage its heading and page, which may both be None."""
    if outline is None:
        return Section(start=0)
    # A document that was not split is one passage, which lies in no single section.
    if span == (0, len(text)) and next(islice(parts(text, outline), 1, None), None):
        return Section(start=0)
    # Of several joined headings, the last is the one that the text belongs to.
    count = bisect_left(outline.sections, span[1], key=lambda section: section.start)
    return outline.sections[count - 1] if count else Section(start=0)


def stripped(text: str, start: int, end: int) -> Span:
    rest = text[start:end].lstrip()
    start = end - len(rest)
    return start, start + len(rest.rstrip())


def _heading_end(text: str, start: int, end: int, heading: str | None) -> int:
    """A section that goes on from an earlier page has a heading, but does not open with it."""
    match = _HEADING_LINE.match(text, start, end)
    if heading is None or match is None:
        return start
    line = match[1]
    # A heading in Markdown may hold links and anchors, which `heading` leaves out.
    is_heading = line.startswith("#") or _NOT_WORD.sub("", line) == _NOT_WORD.sub("", heading)
    return match.end() if is_heading else start
