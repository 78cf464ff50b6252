"""Parses reStructuredText with docutils, but runs none of its directives or roles.

A Sphinx project's directives and roles are defined by its extensions, so here all are read by their
shape alone. Nothing can therefore read a file, fetch a URL or run code.
"""

import re
from typing import Any

from docutils import frontend, nodes, statemachine, utils
from docutils.parsers.rst import Parser, states

from galvan.data.readers.formats.rst.directives import DIRECTIVE, read_directive
from galvan.data.readers.superscripts import RAISE

_MAX_CHARACTERS = 4_000_000
_MAX_LINES = 50_000
_MAX_NESTED_PARTS = 50_000
_MAX_INLINE_PARTS = 300_000
_MAX_GRID_CORNERS = 10_000
# Finding inline markup is quadratic in these two. Past them, a paragraph stays as it is written.
_MAX_PARAGRAPH_CHARACTERS = 10_000
_MAX_WORD_CHARACTERS = 400

_FOOTNOTE = re.compile(r"\.\. +\[")
_VERBATIM_ROLES = {"code", "literal", "math", "regexp", "samp"}
_NUMBERED_ROLES = {"pep", "rfc"}


class TooLargeError(Exception):
    """Says which limit the source is over."""


def parse(source: str) -> nodes.document:
    _check(len(source), _MAX_CHARACTERS, "characters")
    lines = statemachine.string2lines(source, convert_whitespace=True)
    _check(len(lines), _MAX_LINES, "lines")
    settings = frontend.get_default_settings(Parser)
    settings.report_level = utils.Reporter.SEVERE_LEVEL + 1
    settings.halt_level = settings.report_level
    settings.nested_parts = 0
    settings.inline_parts = 0
    document = utils.new_document("", settings)
    inliner: Any = states.Inliner()
    inliner.interpreted = _read_role  # An Inliner finds its patterns only if it is not subclassed.
    machine: Any = states.RSTStateMachine(_STATE_CLASSES, "Body")
    machine.run(lines, document, inliner=inliner)
    return document


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(f"{limit:,} {what}")


def _read_role(
    _source: str, text: str, role: str, _line: int
) -> tuple[list[nodes.Node], list[Any]]:
    """Give the words that Sphinx shows, as "Title" for `Title <target>`, or "c" for `~a.b.c`."""
    if role in _VERBATIM_ROLES:
        return [nodes.Text(text.replace("\0", "\\"))], []  # docutils marks a backslash with a zero.
    title, bracket, _ = text.rpartition("<")
    if bracket and title[-1:].isspace() and text.endswith(">"):
        text = title.rstrip()
    elif role in ("sup", "superscript"):
        text = RAISE + text
    elif role in _NUMBERED_ROLES:
        text = f"{role.upper()} {text}"
    elif role and text.startswith("~") and "/" not in text:
        text = text[1:].rpartition(".")[2]
    elif role:
        text = text.removeprefix("!")
    return [nodes.Text(text)], []


class _Changes:
    """What is changed in each of the parser's states."""

    nested_sm_cache: list[Any] = []
    """These machines must not mix with those of anything else in the process that uses docutils."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.nested_sm_kwargs["state_classes"] = _STATE_CLASSES

    def explicit_construct(self: Any, match: re.Match[str]) -> Any:
        directive = DIRECTIVE.match(match.string)
        if directive is None and _FOOTNOTE.match(match.string):
            return super().explicit_construct(match)  # type: ignore[misc]
        if match.string.strip() == ".." and self.state_machine.is_next_line_blank():
            return [], True  # An empty comment takes no indented text with it.
        start = (directive or match).end()
        block, _, offset, blank_finish = self.state_machine.get_first_known_indented(
            start, strip_top=False
        )
        if directive is None:  # This is a comment, or a link's target.
            return [], blank_finish
        return read_directive(self, directive, block, offset), blank_finish

    def inline_text(self: Any, text: str, line: int) -> Any:
        longest_word = max(map(len, text[:_MAX_PARAGRAPH_CHARACTERS].split()), default=0)
        if len(text) > _MAX_PARAGRAPH_CHARACTERS or longest_word > _MAX_WORD_CHARACTERS:
            return [nodes.Text(text)], []
        parts, messages = super().inline_text(text, line)  # type: ignore[misc]
        self.document.settings.inline_parts += len(parts) + len(messages)
        _check(self.document.settings.inline_parts, _MAX_INLINE_PARTS, "pieces of inline markup")
        return parts, messages

    def nested_parse(self: Any, *args: Any, **kwargs: Any) -> Any:
        self.document.settings.nested_parts += 1
        _check(
            self.document.settings.nested_parts, _MAX_NESTED_PARTS, "items, cells and directives"
        )
        return super().nested_parse(*args, **kwargs)  # type: ignore[misc]

    def isolate_grid_table(self: Any) -> Any:
        block, *rest = super().isolate_grid_table()  # type: ignore[misc]
        _check(sum(line.count("+") for line in block), _MAX_GRID_CORNERS, "corners in a grid")
        return block, *rest

    def isolate_simple_table(self: Any) -> Any:
        block, *rest = super().isolate_simple_table()  # type: ignore[misc]
        if block:
            _check(len(block) * len(block[0].split()), _MAX_NESTED_PARTS, "cells in a table")
        return block, *rest


_STATE_CLASSES = [type(state.__name__, (_Changes, state), {}) for state in states.state_classes]
