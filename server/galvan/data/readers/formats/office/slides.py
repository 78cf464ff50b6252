"""PowerPoint presentations. A slide's number is its page, and its title is its heading."""

from collections.abc import Iterator
from typing import Any

import pptx
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import CONTENT_TYPE
from pptx.shapes.group import GroupShape
from pptx.slide import Slide

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.formats.office import drawings, package
from galvan.data.readers.formats.office.drawings import A
from galvan.data.readers.formats.office.package import Element
from galvan.data.readers.quoting import listed_numbers
from galvan.data.readers.rows import Row
from galvan.data.readers.text_builder import TextBuilder
from galvan.data.readers.titles import given_title

_FORMAT_NAME = "a PowerPoint presentation"
_MAIN_TYPES = (
    r"application/vnd\.(openxmlformats-officedocument\.presentationml|ms-powerpoint)"
    r"\.[\w.]{1,40}\.main\+xml"
)
_TITLES = (PP_PLACEHOLDER.TITLE, PP_PLACEHOLDER.CENTER_TITLE, PP_PLACEHOLDER.VERTICAL_TITLE)
_BULLETED = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT)
_MARGINS = (
    PP_PLACEHOLDER.DATE,
    PP_PLACEHOLDER.FOOTER,
    PP_PLACEHOLDER.HEADER,
    PP_PLACEHOLDER.SLIDE_NUMBER,
)
_TRUE = ("1", "true")
_MAX_LEVEL = 8


def read(file: File) -> Row:
    builder = TextBuilder()
    hidden = []
    blank = []
    with file.parsing(f"{_FORMAT_NAME}, since it is damaged"):
        copy = package.plain_copy(
            file, _FORMAT_NAME, _MAIN_TYPES, CONTENT_TYPE.PML_PRESENTATION_MAIN
        )
        presentation = pptx.Presentation(copy)
        title = given_title(package.title_property(presentation.part.package))
        expansion = Expansion(file)
        for number, slide in enumerate(presentation.slides, 1):
            if slide.element.get("show", "1") not in _TRUE:
                hidden.append(number)
                continue
            content = _Slide(slide, expansion)
            builder.start_page(number)
            content.add_to(builder)
            if not content.has_text:
                blank.append(number)
            if number == 1:
                title = title or content.title
    if hidden:
        file.note("hidden", None, f"hidden slides are not read: {listed_numbers(hidden)}.")
    if blank and builder.text():
        file.note("slides", None, f"some slides hold no text: {listed_numbers(blank)}.")
    return file.as_row(builder.text(), title, builder.outline())


class _Slide:
    """Shapes come in the slide's own reading order, which is the one that a screen reader uses."""

    def __init__(self, slide: Slide, expansion: Expansion) -> None:
        self.title = ""
        self._part = slide.part
        self._expansion = expansion
        self._texts: list[tuple[str, bool]] = []
        """Each text, and whether it is a table."""
        for shape in self._shapes(slide):
            self._read_shape(shape)
        if slide.has_notes_slide:
            for shape in self._shapes(slide.notes_slide):
                if _placeholder_type(shape) not in _MARGINS:
                    self._texts.append((_plain_text(shape.element), False))

    @property
    def has_text(self) -> bool:
        return bool(self.title) or any(text for text, _ in self._texts)

    def add_to(self, builder: TextBuilder) -> None:
        builder.add_heading(self.title)
        for text, is_table in self._texts:
            if is_table:
                builder.add_block(text)
            else:
                builder.add_paragraph(text)

    def _shapes(self, slide: Any) -> Iterator[Any]:
        self._expansion.add(len(slide.part.blob))  # A file can list one slide any number of times.
        package.choose_alternatives(slide.element)
        return _ungrouped(slide.shapes)

    def _read_shape(self, shape: Any) -> None:
        element = shape.element
        kind = _placeholder_type(shape)
        if kind in _MARGINS:
            return
        if kind in _TITLES and not self.title:
            self.title = " ".join(_plain_text(element).split())
        elif (table := element.find(f".//{A}tbl")) is not None:
            self._texts.append((_table_text(table), True))
        else:
            self._texts.append((_listed_text(element, has_bullets=kind in _BULLETED), False))
            for link in element.iter(*drawings.LINK_ATTRIBUTES):
                self._texts.append((drawings.linked_text(link, self._part, self._expansion), False))


def _ungrouped(shapes: Any) -> Iterator[Any]:
    for shape in shapes:
        properties = shape.element.find("*/{*}cNvPr")
        if properties is None or properties.get("hidden") in _TRUE:
            continue
        if isinstance(shape, GroupShape):
            yield from _ungrouped(shape.shapes)
        else:
            yield shape


def _placeholder_type(shape: Any) -> PP_PLACEHOLDER | None:
    return shape.placeholder_format.type if shape.is_placeholder else None


def _plain_text(element: Element) -> str:
    return "\n".join(filter(None, map(drawings.paragraph_text, drawings.paragraphs(element))))


def _listed_text(element: Element, *, has_bullets: bool) -> str:
    """`has_bullets` holds for the paragraphs that do not say otherwise."""
    lines = []
    counts: dict[int, int] = {}
    for paragraph in drawings.paragraphs(element):
        text = drawings.paragraph_text(paragraph)
        if not text:
            continue
        properties = paragraph.find(f"{A}pPr")
        level = 0 if properties is None else min(int(properties.get("lvl", 0)), _MAX_LEVEL)
        previous = counts.get(level)
        counts = {outer: count for outer, count in counts.items() if outer < level}
        if (numbering := paragraph.find(f"{A}pPr/{A}buAutoNum")) is not None:
            counts[level] = previous + 1 if previous else int(numbering.get("startAt", 1))
            text = f"{counts[level]}. {text}"
        elif paragraph.find(f"{A}pPr/{A}buChar") is not None or (
            has_bullets and paragraph.find(f"{A}pPr/{A}buNone") is None
        ):
            text = f"- {text}"
        lines.append("  " * level + text)
    return "\n".join(lines)


def _table_text(table: Element) -> str:
    """A cell that a merged cell covers is not shown, even if it still holds text."""
    rows = []
    for row in table.iterchildren(f"{A}tr"):
        cells = [cell for cell in row.iterchildren(f"{A}tc") if cell.get("hMerge") not in _TRUE]
        rows.append(["" if cell.get("vMerge") in _TRUE else _plain_text(cell) for cell in cells])
    return package.table_text(rows)
