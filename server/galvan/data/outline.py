"""A document's structure, as offsets in its text. Passages follow it."""

from dataclasses import dataclass

from galvan_core.support.arrays import Span


@dataclass(frozen=True, kw_only=True)
class Section:
    """A run of text with one heading and one page. It ends where the next section starts."""

    start: int
    heading: str | None = None
    """The nearest heading at or before its start."""
    page: int | None = None
    """The page or slide, counted from 1."""


@dataclass(frozen=True, kw_only=True)
class Outline:
    sections: tuple[Section, ...] = ()
    blocks: tuple[Span, ...] = ()
    """Code blocks and tables, in order. A passage holds each one whole where it fits."""
