"""Sentences with a tag on each word, from CoNLL files."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np

from galvan.data.readers import ReadOptions, Row
from galvan.data.readers.files import File
from galvan.evaluation.classification import unseen
from galvan.evaluation.marks import Marks, Rows
from galvan_core.support.errors import InvalidInputError

OUTSIDE = "O"

_PLACED = re.compile(r"([BIESLU])-(.+)")


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    tags: list[str]
    row: Row = field(repr=False)
    """The first word's. Each of the others is on the next line."""

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def starts(self) -> list[int]:
        """Where each word is in the text."""
        return list(accumulate((len(word) + 1 for word in self.words[:-1]), initial=0))

    def tags_from(self, tokens: Mapping[int, str]) -> list[str]:
        """Each word's tag, given a model's tag for the token that starts at each place."""
        return [tokens.get(start, OUTSIDE) for start in self.starts]


def read_conll(path: Path, options: ReadOptions) -> list[Sentence]:
    """A word a line, with its tag in the last column, and a blank line after each sentence."""
    sentences, file = [], File(path, options)
    with file.text() as text:
        for filled, block in groupby(enumerate(text, 1), lambda entry: bool(entry[1].strip())):
            lines = [(n, line.strip(" \t\r\n")) for n, line in block if filled]
            while lines and re.match(r"-DOCSTART-|# \S+ = ", lines[0][1]):
                del lines[0]
            cells = [re.split(r" *\t[ \t]*" if "\t" in line else " +", line) for _, line in lines]
            for (number, _), found in zip(lines, cells, strict=True):
                if len(found) < 2:
                    raise file.error("expected a word and its tag, with a tab or a space.", number)
            if lines:
                words, tags = [one[0] for one in cells], [one[-1] for one in cells]
                sentences.append(Sentence(words, tags, Row(file.name, lines[0][0], {})))
    if not sentences:
        raise InvalidInputError(f"{path} holds no sentences.")
    _check_columns(sentences)
    return sentences


def _check_columns(sentences: Sequence[Sentence]) -> None:
    """Other layouts, a header and a line with no tag would all pass for words and tags."""
    if all(one.words[:2] in (["1"], ["1", "2"]) for one in sentences):
        raise sentences[0].row.error(
            "the first column counts the words. Put the word first, and its tag last."
        )
    if any(_PLACED.fullmatch(tag) for one in sentences for tag in one.tags):
        for row, tag in _each_tag(sentences):
            if tag != OUTSIDE and not _PLACED.fullmatch(tag):
                raise row.error(
                    f"{tag!r} is not a tag like the others: the letter O, or as in B-PER. "
                    "Correct the line, or remove it."
                )


def _each_tag(sentences: Sequence[Sentence]) -> Iterator[tuple[Row, str]]:
    for sentence in sentences:
        for line, tag in enumerate(sentence.tags, sentence.row.line or 1):
            yield Row(sentence.row.file, line, {}), tag


def parts(tag: str) -> tuple[str, str]:
    """A tag's place in its entity, and the entity's type. A bare type goes on from its like."""
    found = _PLACED.fullmatch(tag)
    return (found[1], found[2]) if found else ("I", tag)


def entities(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each entity's type, first word and end, in the IO, BIO, BIOES or BILOU scheme."""
    current, start, closed = OUTSIDE, 0, True
    for index, (place, kind) in enumerate(map(parts, [*tags, OUTSIDE])):
        if closed or place in "BSU" or kind != current:
            if current != OUTSIDE:
                yield current, start, index
            current, start = kind, index
        closed = place in "ESLU"


def check_types(sentences: Sequence[Sentence], tags: Collection[str]) -> None:
    """Refuse an entity of a type that none of a model's tags has."""
    known = {OUTSIDE} | {parts(tag)[1] for tag in tags}
    for row, tag in _each_tag(sentences):
        if parts(tag)[1] not in known:
            raise unseen(row, tag, sorted(tags))


def mark_tags(sentences: Sequence[Sentence], found: Sequence[Sequence[str]]) -> Marks:
    """An entity is right if its type and both of its ends are."""
    counts = []
    for sentence, tags in zip(sentences, found, strict=True):
        wanted, given = set(entities(sentence.tags)), set(entities(tags))
        counts.append((len(wanted & given), len(wanted), len(given)))

    def share(rows: Rows, *columns: int) -> float:
        return float(len(columns) * rows[:, 0].sum() / max(rows[:, columns].sum(), 1))

    return Marks(
        np.array(counts, np.float64),
        {
            "entity_f1": lambda rows: share(rows, 1, 2),
            "entity_precision": lambda rows: share(rows, 2),
            "entity_recall": lambda rows: share(rows, 1),
        },
    )
