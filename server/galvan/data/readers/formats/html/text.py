"""The text that a browser shows for a page, with each block on a line of its own."""

import io
from collections.abc import Container
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from galvan.data.readers.formats.html.boilerplate import ancestors
from galvan.data.readers.formats.html.styles import declarations, display_of, hidden_selectors
from galvan.data.readers.superscripts import RAISE, with_superscripts_apart
from galvan.data.readers.text_builder import TextBuilder

# These are drawn in place of their contents. An annotation is a formula's source.
_UNREAD_TAGS = {"annotation", "audio", "canvas", "iframe", "meter", "progress", "svg", "video"}
_PREFORMATTED_TAGS = {"listing", "plaintext", "pre", "textarea", "xmp"}
# A page that hides all of itself does so only until its script has run.
_ALWAYS_SHOWN_TAGS = {"html", "body"}
_STACKED_FORMULA_TAGS = {"mfrac", "mroot", "msub", "msubsup", "msup", "munderover"}
_HEADINGS = "h1, h2, h3, h4, h5, h6"
_MAX_HEADING_CHARACTERS = 1000
_SOFT_HYPHEN = "\xad"
_BLOCK_CHARACTERS = 1 << 16


class _Box(NamedTuple):
    """An open element, and what its contents inherit."""

    separator: str = ""
    """What sets it apart from its neighbours."""
    is_visible: bool = True
    keeps_line_breaks: bool = False
    sets_children_apart: bool = False


class _Lines:
    """Collects text, and hands it to a builder at each edge of a heading or a block."""

    def __init__(self, builder: TextBuilder) -> None:
        self._builder = builder
        self._text = io.StringIO()
        self._part: str | None = None
        """The tag of the heading, code block or table that is open."""
        self._depth = 0
        """How many elements are open inside it, counting itself."""

    def write(self, text: str) -> None:
        self._text.write(text)

    def open(self, part: str | None) -> None:
        if self._part is None and part is not None:
            self.flush()
            self._part = part
        self._depth += self._part is not None

    def close(self) -> None:
        if self._part is not None:
            self._depth -= 1
            if self._depth == 0:
                self.flush()
                self._part = None

    def flush(self) -> None:
        tidy = str.rstrip if self._part == "pre" else collapse_spaces
        lines = with_superscripts_apart(self._text.getvalue()).split("\n")
        text = "\n".join(filter(None, map(tidy, lines)))
        self._text = io.StringIO()
        if self._part in ("pre", "table"):
            self._builder.add_block(text)
        elif self._part and 0 < len(text) <= _MAX_HEADING_CHARACTERS:
            self._builder.add_heading(text)
        else:
            self._builder.add_paragraph(text)


def write_visible_text(
    page: LexborHTMLParser, builder: TextBuilder, left_out: Container[int] = ()
) -> None:
    """`left_out` holds the `mem_id` of each element whose contents are not wanted."""
    hidden = hidden_selectors(page)
    parts = _parts(page)
    lines = _Lines(builder)
    box = _Box()
    # For each open element, this holds its parent's box and the node that comes after it.
    enclosing: list[tuple[_Box, LexborNode | None]] = []
    node = page.root
    while node is not None or enclosing:
        if node is None:
            lines.write(box.separator)
            lines.close()
            box, node = enclosing.pop()
        elif node.is_element_node and (inner := _box(node, box, hidden)):
            lines.open(parts.get(node.mem_id))
            lines.write(inner.separator or _inline_separator(node))
            enclosing.append((box, node.next))
            box = inner
            is_read = node.tag not in _UNREAD_TAGS and node.mem_id not in left_out
            node = node.first_child if is_read else None
        else:
            if node.is_text_node:
                lines.write(_shown(node.text_content or "", box))
            node = node.next
    lines.flush()


def _parts(page: LexborHTMLParser) -> dict[int, str | None]:
    """Map the `mem_id` of each heading, code block and table to its tag."""
    # One that holds a heading or a table is only layout, or has lost its end tag.
    outer = ancestors(page.css(f"{_HEADINGS}, table"))
    found = page.css(f"{_HEADINGS}, table, pre")
    return {node.mem_id: node.tag for node in found if node.mem_id not in outer}


def collapse_spaces(text: str) -> str:
    """Return the words with one space between them, without a list of every word in a book."""
    pieces = []
    start = 0
    while start < len(text):
        end = text.find(" ", start + _BLOCK_CHARACTERS)
        end = len(text) if end < 0 else end
        pieces.append(" ".join(text[start:end].split()))
        start = end
    return " ".join(filter(None, pieces))


def _box(element: LexborNode, parent: _Box, hidden: set[str]) -> _Box | None:
    """Return None for an element that takes no room on the page."""
    tag = element.tag or ""
    if tag in _ALWAYS_SHOWN_TAGS:
        return _Box()
    attributes = element.attributes
    style = declarations(attributes["style"]) if "style" in attributes else {}
    display = display_of(tag, attributes, style, hidden)
    if display == "none":
        return None
    if display in ("inline", "contents"):
        is_apart = parent.sets_children_apart or style.get("float") in ("left", "right")
        separator = " " if is_apart else ""
    else:
        separator = " " if display.startswith("inline") or display == "table-cell" else "\n"
    visibility = style.get("visibility")
    is_preformatted = tag in _PREFORMATTED_TAGS or style.get("white-space", "").startswith("pre")
    return _Box(
        separator,
        is_visible=visibility == "visible"
        or (parent.is_visible and visibility not in ("hidden", "collapse")),
        keeps_line_breaks=parent.keeps_line_breaks or is_preformatted,
        sets_children_apart=display.endswith(("flex", "grid")) or tag in _STACKED_FORMULA_TAGS,
    )


def _inline_separator(element: LexborNode) -> str:
    """Return what parts an inline element from the text before it."""
    if element.tag == "sup":
        return RAISE
    if element.tag != "a" or not (address := element.attrs.get("href")):
        return ""
    if "noteref" in f"{element.attrs.get('role')} {element.attrs.get('epub:type')}":
        return RAISE
    # Two links that touch are set apart by a style sheet, unless they are halves of one link.
    before = element.prev
    if before is None or before.tag != "a":
        return ""
    return "" if before.attrs.get("href") in (None, address) else " "


def _shown(source: str, box: _Box) -> str:
    if not box.is_visible:
        return " "  # It still takes up room.
    source = source.replace(_SOFT_HYPHEN, "")
    return source if box.keeps_line_breaks else source.replace("\n", " ")
