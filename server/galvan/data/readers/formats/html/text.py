"""The text that a browser shows for a page, with each block on a line of its own."""

import io
from collections.abc import Container
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from galvan.data.readers.formats.html.styles import declarations, display_of, hidden_selectors

# These are drawn in place of their contents. An annotation is a formula's source.
_UNREAD_TAGS = {"annotation", "audio", "canvas", "iframe", "meter", "progress", "svg", "video"}
_PREFORMATTED_TAGS = {"listing", "plaintext", "pre", "textarea", "xmp"}
_SOFT_HYPHEN = "\xad"
_BLOCK_CHARACTERS = 1 << 16


class _Box(NamedTuple):
    """An open element, and what its contents inherit."""

    separator: str = ""
    """What sets it apart from its neighbours."""
    is_visible: bool = True
    keeps_line_breaks: bool = False
    sets_children_apart: bool = False


def visible_text(page: LexborHTMLParser, left_out: Container[int] = ()) -> str:
    """`left_out` holds the `mem_id` of each element whose contents are not wanted."""
    hidden = hidden_selectors(page)
    text = io.StringIO()
    box = _Box()
    # For each open element, this holds its parent's box and the node that comes after it.
    enclosing: list[tuple[_Box, LexborNode | None]] = []
    node = page.root
    while node is not None or enclosing:
        if node is None:
            text.write(box.separator)
            box, node = enclosing.pop()
        elif node.is_element_node and (inner := _box(node, box, hidden)):
            text.write(inner.separator)
            enclosing.append((box, node.next))
            box = inner
            is_read = node.tag not in _UNREAD_TAGS and node.mem_id not in left_out
            node = node.first_child if is_read else None
        else:
            if node.is_text_node:
                text.write(_shown(node.text_content or "", box))
            node = node.next
    lines = map(collapse_spaces, text.getvalue().split("\n"))
    return "\n".join(filter(None, lines))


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
        sets_children_apart=display.endswith(("flex", "grid")),
    )


def _shown(source: str, box: _Box) -> str:
    if not box.is_visible:
        return " "  # It still takes up room.
    source = source.replace(_SOFT_HYPHEN, "")
    return source if box.keeps_line_breaks else source.replace("\n", " ")
