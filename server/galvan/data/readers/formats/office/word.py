"""Word documents, as they read with every tracked change accepted.

python-docx opens the file. Its own `text` misses insertions, notes, text boxes and content
controls, so the paragraphs are walked here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import docx
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.parts.document import DocumentPart

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.formats.office import drawings, package, symbols
from galvan.data.readers.formats.office.package import Element
from galvan.data.readers.formats.office.word_styles import Lists, Style, Styles, W, is_on, setting
from galvan.data.readers.rows import Row
from galvan.data.readers.superscripts import RAISE, with_superscripts_apart
from galvan.data.readers.text_builder import TextBuilder
from galvan.data.readers.titles import given_title

_FORMAT_NAME = "a Word document"
_MAIN_TYPES = (
    r"application/vnd\.(openxmlformats-officedocument\.wordprocessingml|ms-word)"
    r"\.[\w.]{1,40}\.main\+xml"
)
_TEXT_TAGS = {f"{W}t", qn("m:t")}
_CHARACTERS = {
    f"{W}tab": "\t",
    f"{W}ptab": "\t",
    f"{W}br": "\n",
    f"{W}cr": "\n",
    f"{W}noBreakHyphen": "-",
}
# An equation stores these parts of a fraction or a power with no sign between them.
_MATH_SIGNS = {qn("m:num"): "", qn("m:den"): "/", qn("m:sup"): "^", qn("m:sub"): "_"}
_MATH_ARGUMENTS = {qn("m:e"), qn("m:deg")}
_SOFT_HYPHEN = "\xad"
# `rt` is a pronunciation guide, which would break up the word that it stands over.
_UNREAD_TAGS = {W + name for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr", "rt")}
_NOTE_PARTS = {
    f"{W}footnoteReference": RELATIONSHIP_TYPE.FOOTNOTES,
    f"{W}endnoteReference": RELATIONSHIP_TYPE.ENDNOTES,
}


class _Block(NamedTuple):
    kind: Literal["title", "heading", "paragraph", "table", "note"]
    text: str


@dataclass
class _Paragraph:
    pieces: list[str] = field(default_factory=list)
    attached: list[_Block] = field(default_factory=list)
    """Its text boxes and notes, which follow it."""
    is_raised: bool = False

    def add_text(self, element: Element) -> None:
        run = element.getparent()
        is_raised = setting(run, "rPr", "vertAlign") == "superscript"
        if is_raised and not self.is_raised:
            self.pieces.append(RAISE)
        self.is_raised = is_raised
        fonts = run.find(f"{W}rPr/{W}rFonts")
        font = None if fonts is None else fonts.get(f"{W}ascii")
        self.pieces.append(symbols.shown_in(font, element.text or "").replace(_SOFT_HYPHEN, ""))


def read(file: File) -> Row:
    builder = TextBuilder()
    with file.parsing(f"{_FORMAT_NAME}, since it is damaged"):
        copy = package.plain_copy(file, _FORMAT_NAME, _MAIN_TYPES, CONTENT_TYPE.WML_DOCUMENT_MAIN)
        part = docx.Document(copy).part
        title = given_title(package.title_property(part.package))
        package.choose_alternatives(part.element)
        for kind, text in _Walker(file, part).blocks(part.element):
            if kind == "title":
                title = title or " ".join(text.split())
            if kind in ("title", "heading"):
                builder.add_heading(text)
            elif kind == "table":
                builder.add_block(text)
            else:
                builder.add_paragraph(text)
    return file.as_row(builder.text(), title, builder.outline())


class _Walker:
    def __init__(self, file: File, part: DocumentPart) -> None:
        self._file = file
        self._part = part
        self._expansion = Expansion(file)
        self._styles = Styles(package.related_xml(part, RELATIONSHIP_TYPE.STYLES))
        self._lists = Lists(package.related_xml(part, RELATIONSHIP_TYPE.NUMBERING))
        self._note_count = 0
        self._drop_cap = ""
        """A large first letter is stored as a paragraph of its own, before the rest of its word."""
        self._unread_notes = {}
        for reference_tag, relationship_type in _NOTE_PARTS.items():
            notes = package.related_xml(part, relationship_type)
            package.choose_alternatives(notes)
            for note in notes:
                self._unread_notes[reference_tag, note.get(f"{W}id")] = note

    def blocks(self, container: Element) -> Iterator[_Block]:
        for element in _shown(container, f"{W}p", f"{W}tbl", f"{W}altChunk"):
            if element.tag == f"{W}p":
                yield from self._paragraph(element)
            elif element.tag == f"{W}tbl":
                yield from self._table(element)
            else:
                message = "a part that was inserted from another file is not read. Save it in Word."
                self._file.note("inserted", None, message)

    def _paragraph(self, element: Element) -> Iterator[_Block]:
        style = self._styles.get(setting(element, "pPr", "pStyle")).changed_by(element)
        if style.name.startswith("toc "):
            return  # A table of contents would match every search for a heading.
        paragraph = _Paragraph()
        self._read_inline(element, style, paragraph)
        text = self._drop_cap + with_superscripts_apart("".join(paragraph.pieces))
        self._drop_cap = ""
        frame = element.find(f"{W}pPr/{W}framePr")
        if frame is not None and frame.get(f"{W}dropCap", "none") != "none" and len(text) < 5:
            self._drop_cap = text
        elif text := text.rstrip():
            if label := self._lists.next_label(style):
                self._expansion.add(len(label))
                text = f"{'  ' * style.list_level}{label} {text.lstrip()}"
            if style.name == "title":
                yield _Block("title", text)
            else:
                yield _Block("heading" if style.is_heading else "paragraph", text)
        yield from paragraph.attached

    def _read_inline(self, parent: Element, style: Style, paragraph: _Paragraph) -> None:
        for element in parent:
            tag = element.tag
            if tag in _TEXT_TAGS:
                paragraph.add_text(element)
            elif tag == f"{W}sym":
                code = element.get(f"{W}char", "0")
                paragraph.pieces.append(symbols.sign_of(element.get(f"{W}font"), code))
            elif tag in _MATH_SIGNS or tag in _MATH_ARGUMENTS:
                self._read_part_of_equation(element, style, paragraph)
            elif tag in _CHARACTERS:
                paragraph.pieces.append(_CHARACTERS[tag])
            elif tag in _NOTE_PARTS:
                self._attach_note(element, paragraph)
            elif tag == f"{W}txbxContent":
                paragraph.attached += self.blocks(element)
            elif tag in drawings.LINK_ATTRIBUTES:
                text = drawings.linked_text(element, self._part, self._expansion)
                paragraph.attached.append(_Block("paragraph", text))
            elif tag == f"{W}ddList":
                paragraph.pieces.append(_chosen_entry(element))
            elif tag == f"{W}checkBox":
                is_ticked = is_on(setting(element, "checked") or setting(element, "default"))
                paragraph.pieces.append("☒" if is_ticked else "☐")
            elif _is_shown(element) and not (tag == f"{W}r" and self._is_hidden(element, style)):
                self._read_inline(element, style, paragraph)

    def _read_part_of_equation(self, element: Element, style: Style, paragraph: _Paragraph) -> None:
        part = _Paragraph(attached=paragraph.attached)
        self._read_inline(element, style, part)
        text = "".join(part.pieces)
        if element.tag in _MATH_ARGUMENTS:
            is_first = not paragraph.pieces or not paragraph.pieces[-1][-1:].isalnum()
            paragraph.pieces.append(text if is_first else f" {text}")
        elif text:
            sign = _MATH_SIGNS[element.tag]
            paragraph.pieces.append(f"{sign}{text}" if text.isalnum() else f"{sign}({text})")

    def _is_hidden(self, run: Element, paragraph_style: Style) -> bool:
        if hidden := setting(run, "rPr", "vanish"):
            return is_on(hidden)
        run_style = self._styles.get(setting(run, "rPr", "rStyle"))
        return run_style.is_hidden or paragraph_style.is_hidden

    def _attach_note(self, reference: Element, paragraph: _Paragraph) -> None:
        note = self._unread_notes.pop((reference.tag, reference.get(f"{W}id")), None)
        if note is not None:
            self._note_count += 1
            mark = f"[{self._note_count}]"
            text = "\n".join(block.text.strip() for block in self.blocks(note))
            paragraph.pieces.append(mark)
            paragraph.attached.append(_Block("note", f"{mark} {text}"))

    def _table(self, table: Element) -> Iterator[_Block]:
        """A merged cell's text is stored once, so it is read once."""
        rows = [
            [list(self.blocks(cell)) for cell in _shown(row, f"{W}tc")]
            for row in _shown(table, f"{W}tr")
            if setting(row, "trPr", "del") is None
        ]
        blocks = [block for row in rows for cell in row for block in cell]
        lower_blocks = [block for row in rows[1:] for cell in row for block in cell]
        is_frame = len(rows) == 1 and len(rows[0]) == 1
        if is_frame or any(block.kind in ("title", "heading") for block in lower_blocks):
            yield from blocks  # The table only lays out the page.
            return
        texts = [[_cell_text(cell) for cell in row] for row in rows]
        yield _Block("table", package.table_text(texts))
        yield from (block for block in blocks if block.kind == "note")


def _cell_text(blocks: list[_Block]) -> str:
    return " ".join(block.text for block in blocks if block.kind != "note")


def _is_shown(element: Element) -> bool:
    """An empty content control holds a prompt, such as "Click here", which is not the author's."""
    if element.tag == f"{W}sdt":
        return not is_on(setting(element, "sdtPr", "showingPlcHdr"))
    return element.tag not in _UNREAD_TAGS


def _shown(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the nearest elements with these tags, looking inside whatever wraps them."""
    for element in parent:
        if element.tag in tags:
            yield element
        elif _is_shown(element):
            yield from _shown(element, *tags)


def _chosen_entry(drop_down: Element) -> str:
    entries = drop_down.iterchildren(f"{W}listEntry")
    by_index = {str(index): entry.get(f"{W}val", "") for index, entry in enumerate(entries)}
    return str(by_index.get(setting(drop_down, "result") or "0", ""))
