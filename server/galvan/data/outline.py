"""A document's structure, as offsets in its text. Passages follow it."""

from dataclasses import dataclass
from typing import Any

from galvan_core.support.arrays import Span
from galvan_core.support.errors import InvalidInputError

MAX_SECTIONS = 100_000
MAX_BLOCKS = 100_000
MAX_HEADING = 256
"""The most characters of a heading that a section records. The text holds all of it."""
_MAX_PAGE = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Section:
    """A run of text with one heading and one page. It ends where the next section starts."""

    start: int
    heading: str | None = None
    """The nearest heading at or before its start."""
    page: int | None = None
    """The page or slide, counted from 1."""

    def __post_init__(self) -> None:
        if isinstance(self.heading, str) and len(self.heading) > MAX_HEADING:
            object.__setattr__(self, "heading", self.heading[:MAX_HEADING])


@dataclass(frozen=True, kw_only=True)
class Outline:
    sections: tuple[Section, ...] = ()
    blocks: tuple[Span, ...] = ()
    """Code blocks and tables, in order. A passage holds each one whole where it fits."""


def outline_to_json(outline: Outline | None) -> dict[str, Any] | None:
    """Return plain values. Collections store and hash them, so their form may not change."""
    if outline is None:
        return None
    sections = [
        {"start": section.start, "heading": section.heading, "page": section.page}
        for section in outline.sections
    ]
    return {"sections": sections, "blocks": [list(block) for block in outline.blocks]}


def outline_from_json(value: Any) -> Outline | None:
    """Undo `outline_to_json`. This checks only the shape; `check_outline` checks the values."""
    if value is None:
        return None
    try:
        sections = tuple(Section(**fields) for fields in value["sections"])
        blocks = tuple((start, end) for start, end in value["blocks"])
    except (LookupError, TypeError, ValueError) as error:
        raise InvalidInputError("An outline must hold a list of sections and of blocks.") from error
    return Outline(sections=sections, blocks=blocks)


def check_outline(outline: Outline, text_length: int) -> None:
    if not isinstance(outline, Outline) or not (
        isinstance(outline.sections, tuple | list) and isinstance(outline.blocks, tuple | list)
    ):
        raise InvalidInputError("outline must be an Outline of sections and blocks.")
    if len(outline.sections) > MAX_SECTIONS:
        raise InvalidInputError(f"A document may have at most {MAX_SECTIONS:,} headings and pages.")
    if len(outline.blocks) > MAX_BLOCKS:
        raise InvalidInputError(
            f"A document may have at most {MAX_BLOCKS:,} code blocks and tables."
        )
    earliest = 0
    for section in outline.sections:
        if not isinstance(section, Section) or not _is_within(section.start, earliest, text_length):
            raise InvalidInputError("An outline's sections must start in the text, in order.")
        _check_labels(section)
        earliest = section.start
    earliest = 0
    for block in outline.blocks:
        if not (
            isinstance(block, tuple | list)
            and len(block) == 2
            and _is_within(block[0], earliest, text_length)
            and _is_within(block[1], block[0], text_length)
        ):
            raise InvalidInputError("An outline's blocks must lie in the text, one after another.")
        earliest = block[1]


def _check_labels(section: Section) -> None:
    if not isinstance(section.heading, str | None):
        raise InvalidInputError("A heading must be a string.")
    if section.page is not None and not _is_within(section.page, 1, _MAX_PAGE):
        raise InvalidInputError(f"A page must be a whole number from 1 to {_MAX_PAGE:,}.")


def _is_within(value: Any, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest
