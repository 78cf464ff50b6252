"""Sentences with a tag on each word, from CoNLL files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, dropwhile, groupby

from galvan.data.datasets.files import DatasetFile
from galvan.data.readers.files import File
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import Row
from galvan_core.support.errors import InvalidInputError

_COMMENT = re.compile(r"-DOCSTART-|# \S+ = ")
_PREFIXED_TAG = re.compile(r"[BIESLU]-.+")


@dataclass(frozen=True)
class TaggedSentence:
    words: list[str]
    tags: list[str]
    row: Row
    """The first word's row. The other words are on the lines that follow it."""

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def word_starts(self) -> list[int]:
        """The offset of each word in the text."""
        return list(accumulate((len(word) + 1 for word in self.words[:-1]), initial=0))


def read_tagged_sentences(file: DatasetFile) -> list[TaggedSentence]:
    """Read one word a line, with its tag in the last column. A blank line ends a sentence."""
    source = File(file.path, file.columns)
    sentences = []
    for is_blank, block in groupby(source.numbered_lines(), lambda entry: not entry[1].strip()):
        if is_blank:
            continue
        lines = [(number, line.strip(" \t\r\n")) for number, line in block]
        lines = list(dropwhile(lambda entry: _COMMENT.match(entry[1]), lines))
        if lines:
            sentences.append(_parse_sentence(source, lines))
    if not sentences:
        raise InvalidInputError(f"{file.path} holds no sentences.")
    _check_layout(sentences)
    return sentences


def tags_with_rows(sentences: Sequence[TaggedSentence]) -> Iterator[tuple[str, Row]]:
    """Yield every tag with its own row, so that an error can name its line."""
    for sentence in sentences:
        for line, tag in enumerate(sentence.tags, sentence.row.line or 1):
            yield tag, Row(sentence.row.file, line, {})


def _parse_sentence(source: File, lines: list[tuple[int, str]]) -> TaggedSentence:
    words = []
    tags = []
    for number, line in lines:
        separator = "\t" if "\t" in line else " "
        cells = [cell.strip(" ") for cell in line.split(separator)]
        if len(cells) < 2:
            raise source.error("expected a word and its tag, with a tab or a space.", number)
        words.append(cells[0])
        tags.append(cells[-1])
    first_line, _ = lines[0]
    return TaggedSentence(words, tags, Row(source.name, first_line, {}))


def _check_layout(sentences: Sequence[TaggedSentence]) -> None:
    """Refuse other layouts, headers and untagged lines, which would all parse as words and tags."""
    if all(sentence.words[:2] in (["1"], ["1", "2"]) for sentence in sentences):
        raise sentences[0].row.error(
            "the first column counts the words. Put the word first, and its tag last."
        )
    if not any(_PREFIXED_TAG.fullmatch(tag) for sentence in sentences for tag in sentence.tags):
        return
    for tag, row in tags_with_rows(sentences):
        if tag != "O" and not _PREFIXED_TAG.fullmatch(tag):
            raise row.error(
                f"{quote(tag)} is not a tag like the others, which are the letter O or have a "
                "prefix, as in B-PER. Correct the line, or remove it."
            )
