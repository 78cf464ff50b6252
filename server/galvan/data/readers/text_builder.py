"""Joins the parts of a file into one text, and records its outline."""

from dataclasses import replace

from galvan.data.outline import MAX_HEADING, Outline, Section
from galvan_core.support.arrays import Span


class TextBuilder:
    def __init__(self, separator: str = "\n\n") -> None:
        self._separator = separator
        self._parts: list[str] = []
        self._next_start = 0
        self._sections: list[Section] = []
        self._blocks: list[Span] = []
        self._heading: str | None = None
        self._page: int | None = None
        self._starts_section = False

    def start_page(self, number: int) -> None:
        self._page = number
        self._starts_section = True

    def start_section(self, heading: str) -> None:
        """Put what follows under a heading, without adding the heading to the text."""
        self._heading = " ".join(heading.split())[:MAX_HEADING] or None
        self._starts_section = True

    def add_heading(self, text: str) -> None:
        self.start_section(text)
        self.add_paragraph(" ".join(text.split()))

    def add_paragraph(self, text: str) -> None:
        if not text.strip():
            return
        if self._starts_section:
            section = Section(start=self._next_start, heading=self._heading, page=self._page)
            self._sections.append(section)
            self._starts_section = False
        self._parts.append(text)
        self._next_start += len(text) + len(self._separator)

    def add_block(self, text: str) -> None:
        """Add a code block or a table."""
        if text.strip():
            self._blocks.append((self._next_start, self._next_start + len(text)))
            self.add_paragraph(text)

    def add_outlined(self, text: str, outline: Outline) -> None:
        """Add a text that has an outline of its own, such as a cell of Markdown."""
        offset = self._next_start
        if outline.sections and outline.sections[0].start == 0:
            self._starts_section = False
        self.add_paragraph(text)
        for section in outline.sections:
            self._heading = section.heading
            self._sections.append(replace(section, start=offset + section.start, page=self._page))
        self._blocks += [(offset + start, offset + end) for start, end in outline.blocks]

    def text(self) -> str:
        return self._separator.join(self._parts)

    def outline(self) -> Outline:
        return Outline(sections=tuple(self._sections), blocks=tuple(self._blocks))
