"""Parses a page as a browser does, once it is known that this will not cost too much.

The standard's algorithm is quadratic in the depth of nesting, in a tag's attributes and in the
number of different names. It also copies an unclosed `<b>` or `<font>` into every later paragraph.
The parser has no limits of its own and cannot be interrupted. So the page is first parsed in small
pieces, each inside the elements that the one before left open, and the pieces are measured.
"""

import re
from html import escape

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from galvan.data.readers.files import File

_MAX_DEPTH = 5000
_MAX_ATTRIBUTES = 2000
_MAX_NAMES = 50_000
_MAX_NODES = 3_000_000
_BYTES_PER_NODE = 200  # A long text or value counts as several nodes.

_PIECE_BYTES = 4096
_MAX_PIECE_BYTES_TIMES_OPEN_BYTES = 1 << 24

# No part of this pattern passes a `<`, so a search with it is linear.
_TOO_MANY_ATTRIBUTES = re.compile(
    rb"""<[a-z][^\s<>/]*+(?:[\s/]*+[^\s<>/=]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>]*+))?+)"""
    rb"{%d}" % (_MAX_ATTRIBUTES + 1),
    re.IGNORECASE,
)
_TAG_NAME = re.compile(rb"</?([a-z][^\s<>/]*+)", re.IGNORECASE)
_EMPTY_ELEMENT = re.compile(rb"<(?!br\b)([a-z][^\s<>/]*+)([^<>]*+)(?<=/)>")
_CDATA = re.compile(rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_TEMPLATE = re.compile(rb"(</?)template\b", re.IGNORECASE)
# The letter reopens any unclosed formatting. A script stays where it is put, even in a table.
_END_OF_PIECE = b"x<script data-end-of-piece></script>"
_END_SELECTOR = "script[data-end-of-piece]"


class PageParser:
    """Parses the pages of one file, such as a book's chapters, within one limit on their nodes."""

    def __init__(self, file: File, *, is_xml: bool = False) -> None:
        self._file = file
        self._is_xml = is_xml
        self._node_count = 0

    def parse(self, text: str) -> LexborHTMLParser:
        markup = text.encode(errors="replace")
        if self._is_xml:
            # To an HTML parser, CDATA is a comment, and `<title/>` takes the whole page as text.
            markup = _CDATA.sub(lambda match: escape(match[1].decode()).encode(), markup)
            markup = _EMPTY_ELEMENT.sub(rb"<\1\2></\1>", markup)
        self._node_count = _check_cost(self._file, markup, self._node_count)
        return _parse(markup)


def _parse(markup: bytes) -> LexborHTMLParser:
    return LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS, scripting=True)


def _parse_piece(open_tags: list[bytes], piece: bytes) -> LexborHTMLParser:
    return _parse(b"".join([b"<body>", *open_tags, piece, _END_OF_PIECE]))


def _check_cost(file: File, markup: bytes, node_count: int) -> int:
    """Return the count of nodes, with those of this page added."""

    def check(count: int, limit: int, what: str) -> None:
        if count > limit:
            raise file.error(f"the page is over the limit of {limit:,} {what}.")

    names: set[str | bytes] = set()
    open_tags: list[bytes] = []
    start = 0
    while start < len(markup):
        end = _end_of_piece(markup, start, open_tags)
        # A template's contents would be kept outside the tree, where they cannot be measured.
        piece = _TEMPLATE.sub(rb"\1object", markup[start:end])
        for tag in _TOO_MANY_ATTRIBUTES.finditer(piece):
            # In a script, `i<n` before a long list of numbers only looks like such a tag.
            if _parse_piece(open_tags, piece[: tag.start()]).css_first(_END_SELECTOR):
                raise file.error(f"a tag is over the limit of {_MAX_ATTRIBUTES:,} attributes.")
        tree = _parse_piece(open_tags, piece)
        assert tree.root is not None
        names.update(_TAG_NAME.findall(piece))
        for node in tree.root.traverse(include_text=True):
            attributes = node.attributes
            names.update(attributes)
            node_count += 1 + len(attributes)
        node_count += len(tree.html or "") // _BYTES_PER_NODE
        open_tags = _open_tags(tree.root)
        check(len(open_tags), _MAX_DEPTH, "elements inside one another")
        check(len(names), _MAX_NAMES, "different names of tags and attributes")
        check(node_count, _MAX_NODES, "elements, attributes and texts")
        start = end
    return node_count


def _end_of_piece(markup: bytes, start: int, open_tags: list[bytes]) -> int:
    """Each paragraph may copy the open tags, so the more there are, the shorter a piece is."""
    open_bytes = sum(map(len, set(open_tags))) + 1
    size = min(_PIECE_BYTES, _MAX_PIECE_BYTES_TIMES_OPEN_BYTES // open_bytes + 1)
    end = markup.find(b"<", start + size)
    return len(markup) if end < 0 else end


def _open_tags(root: LexborNode) -> list[bytes]:
    """Return the markup that puts a parser back where the piece ended."""
    last = root.css_first(_END_SELECTOR)
    if last is None:  # The piece ended inside a comment, or in raw text such as a script's.
        last = root.parent or root
        while (child := last.last_child) is not None:
            last = child
    tags = [b"<!--"] if last.is_comment_node else []
    node = last.parent
    while node is not None and node.is_element_node and node.tag not in ("body", "html"):
        pairs = (f' {name}="{escape(value or "")}"' for name, value in node.attributes.items())
        tags.append(f"<{node.tag}{''.join(pairs)}>".encode())
        node = node.parent
    return tags[::-1]
