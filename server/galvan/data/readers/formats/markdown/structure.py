"""Finds the headings, code blocks and tables of Markdown, as CommonMark and GitHub define them."""

import re
from collections.abc import Iterator
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token

from galvan.data.outline import MAX_HEADING, Outline, Section
from galvan.data.readers.files import File
from galvan_core.support.arrays import Span

# The parser holds about 200 bytes for a line, and 500 for a token.
_MAX_LINES = 200_000
_MAX_TOKENS = 300_000
_MAX_HEADING_CHARACTERS = 1000

# The rules for these two can be quadratic. Without them, their lines are paragraphs.
_UNUSED = ["blockquote", "reference"]
_MARKDOWN = MarkdownIt("commonmark").enable("table").disable(_UNUSED)
# MDX has no indented code, and what is inside its tags is Markdown.
_MDX = MarkdownIt("commonmark").enable("table").disable([*_UNUSED, "code", "html_block"])
# In MDX, a heading or a fence may be indented by any amount. In Markdown, it is three at most.
_DEEP_INDENT = re.compile(r"^(?: {4}| *+\t)[ \t]*+", re.MULTILINE)
_HEADING_ID = re.compile(r"\{(?::? *[#.]|/\*)[^{}]*\}$")
_INLINE_MARKUP = re.compile(r"[\\`*_\[<&\n]")


class _TooLargeError(Exception):
    pass


class _Tokens(list[Token]):
    """Stops the parser once it has made `limit` tokens."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def append(self, token: Token) -> None:
        if len(self) == self._limit:
            raise _TooLargeError
        super().append(token)


class MarkdownParser:
    """Parses the Markdown of one file, which may be several texts, within one set of limits."""

    def __init__(self, file: File, *, is_mdx: bool = False) -> None:
        self.title: str | None = None
        """The first heading, if it is of level 1."""
        self._file = file
        self._parser = _MDX if is_mdx else _MARKDOWN
        self._has_seen_heading = False
        self._lines_left = _MAX_LINES
        self._tokens_left = _MAX_TOKENS

    def outline(self, text: str, start: int = 0) -> Outline:
        """Return the outline of what comes after `start`."""
        sections = []
        blocks = []
        heading = None
        for token, (first, last) in self._parse(text[start:]):
            if token.type in ("fence", "code_block", "table_open"):
                blocks.append((start + first, start + last))
            elif token.type == "heading_open" and token.level == 0:
                is_quotation_above_a_rule = text.startswith(">", start + first)
                heading = None if is_quotation_above_a_rule else token
            elif heading is not None:  # This token holds the heading's words.
                words = _plain_text(token.content)
                sections.append(Section(start=start + first, heading=words[:MAX_HEADING] or None))
                if heading.tag == "h1" and not self._has_seen_heading:
                    self.title = words
                self._has_seen_heading = True
                heading = None
        return Outline(sections=tuple(sections), blocks=tuple(blocks))

    def code_fences(self, text: str) -> list[Span]:
        return [span for token, span in self._parse(text) if token.type == "fence"]

    def _parse(self, text: str) -> Iterator[tuple[Token, Span]]:
        """Yield each block's token, with the span of its lines."""
        lines = text.split("\n", self._lines_left)
        is_cut = len(lines) > self._lines_left
        if is_cut:
            lines.pop()
        source = "\n".join(lines)
        if self._parser is _MDX:
            source = _DEEP_INDENT.sub("   ", source)
        tokens = _Tokens(self._tokens_left)
        try:
            self._parser.block.parse(source, self._parser, {}, tokens)
        except _TooLargeError:
            is_cut = True
        if is_cut:
            self._file.note(
                "outline",
                None,
                "the file is so long that headings, code blocks and tables are found only in its "
                "first part. All of its text is read.",
            )
        self._lines_left -= len(lines)
        self._tokens_left -= len(tokens)
        line_starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
        for token in tokens:
            if token.map and token.map[1] > token.map[0]:
                yield token, (line_starts[token.map[0]], line_starts[token.map[1]] - 1)


def _plain_text(heading: str) -> str:
    """Return a heading's words without their emphasis, links and tags, or an id such as {#top}."""
    text = _HEADING_ID.sub("", heading[:_MAX_HEADING_CHARACTERS])
    if _INLINE_MARKUP.search(text):
        (inline,) = _MARKDOWN.parseInline(text)
        text = "".join(map(_shown, inline.children or []))
    return " ".join(text.split())


def _shown(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return " "
    return token.content if token.type in ("text", "code_inline") else ""
