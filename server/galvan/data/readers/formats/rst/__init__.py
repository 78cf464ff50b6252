"""reStructuredText, as docutils and Sphinx projects write it. The text has no markup."""

from collections.abc import Iterator

from docutils import nodes, utils

from galvan.data.readers.files import File
from galvan.data.readers.formats.rst.directives import Inclusion
from galvan.data.readers.formats.rst.parsing import TooLargeError, parse
from galvan.data.readers.formats.text import read_text
from galvan.data.readers.rows import Row
from galvan.data.readers.superscripts import with_superscripts_apart
from galvan.data.readers.text_builder import TextBuilder

_MAX_SUBSTITUTION_CHARACTERS = 200
# Sphinx takes these fields at the top of a file as settings.
_PAGE_SETTINGS = {"orphan", "tocdepth", "nocomments", "nosearch", "no-search"}


def read(file: File) -> Row:
    source = read_text(file)
    with file.parsing("reStructuredText"):
        try:
            writer = _Writer(file, parse(source))
        except TooLargeError as error:
            return _as_plain_text(file, source, f"it is over the limit of {error}")
        except RecursionError:
            return _as_plain_text(file, source, "it is nested too deeply")
    return file.as_row(writer.builder.text(), writer.title, writer.builder.outline())


def _as_plain_text(file: File, source: str, reason: str) -> Row:
    file.note("markup", None, f"the file is read as plain text, with its markup, since {reason}.")
    return file.as_row(source)


class _Writer:
    """Writes a parsed document's text into a builder."""

    def __init__(self, file: File, document: nodes.document) -> None:
        self.builder = TextBuilder()
        self.title: str | None = None
        self._file = file
        self._substitutions: dict[str, str] = {}
        for definition in _descendants(document, nodes.substitution_definition):
            text = "".join(map(self._text, definition.children))
            if len(text) <= _MAX_SUBSTITUTION_CHARACTERS:
                self._substitutions[definition["names"][0]] = text
        self._write(document)

    def _write(self, node: nodes.Node) -> None:
        if isinstance(node, Inclusion):
            message = "a directive includes another file. Its text is not part of this document."
            self._file.note("include", node["line"], message)
        elif isinstance(node, nodes.title):
            heading = self._text(node)
            self.title = self.title or heading
            self.builder.add_heading(heading)
        elif isinstance(node, nodes.literal_block | nodes.doctest_block):
            self.builder.add_block(node.astext())
        elif isinstance(node, nodes.table):
            self.builder.add_block("\n".join(map(self._text, _descendants(node, nodes.row))))
        elif isinstance(node, nodes.TextElement | nodes.line_block | nodes.option_group):
            self.builder.add_paragraph(self._text(node))
        else:
            for child in _shown_children(node):
                self._write(child)

    def _text(self, node: nodes.Node) -> str:
        if isinstance(node, nodes.Text):
            return node.astext()
        if isinstance(node, nodes.substitution_reference):
            return self._substitutions.get(node.astext(), node.astext())
        if isinstance(node, nodes.option):
            return node.astext()
        texts = map(self._text, _shown_children(node))
        if isinstance(node, nodes.row):
            return " | ".join(" ".join(text.split()) for text in texts)
        if isinstance(node, nodes.footnote_reference | nodes.citation_reference):
            return f"[{node.astext()}]" if node.children else ""
        if isinstance(node, nodes.TextElement):
            return with_superscripts_apart("".join(texts))
        return "\n".join(texts)


def _shown_children(node: nodes.Node) -> list[nodes.Node]:
    if isinstance(node, nodes.system_message):
        # After an error, what could not be parsed is only here. After a warning, it is a copy.
        is_error = node["level"] >= utils.Reporter.ERROR_LEVEL
        return [child for child in node if is_error and isinstance(child, nodes.literal_block)]
    if isinstance(node, nodes.field) and node[0].astext() in _PAGE_SETTINGS:
        return []
    if isinstance(node, nodes.substitution_definition | nodes.comment):
        return []
    return list(node.children)


def _descendants(node: nodes.Node, kind: type[nodes.Element]) -> Iterator[nodes.Element]:
    """Yield the outermost elements of one kind."""
    for child in node.children:
        if isinstance(child, kind):
            yield child
        else:
            yield from _descendants(child, kind)
