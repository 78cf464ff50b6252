"""Which columns of a table hold an example's texts and its label."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from galvan.data.readers import ReadOptions, Row
from galvan.data.readers.files import File
from galvan.data.readers.formats import table_rows
from galvan.data.readers.options import folded
from galvan.data.readers.rows import ReadError, escaped
from galvan_core.support.errors import InvalidInputError

_RATED = ("sentence1", "text1", "premise")  # a pair so named need not match
_FIRST = ("sentence1", "text1", "query", "anchor", "question", "premise")
_SECOND = ("sentence2", "text2", "positive", "document", "passage", "answer", "hypothesis")
_ALONE = ("text", "sentence", "content", "body")
_NEGATIVE = re.compile(r"negatives?(_?\d+)?", re.IGNORECASE)


class Columns(ReadOptions):
    """How files are read, and the columns' names where they are not the usual ones."""

    first_field: str | None = None
    second_field: str | None = None
    negative_fields: tuple[str, ...] = ()
    label_field: str | None = None


class _Reading(Columns):
    header: tuple[str, ...] = ()

    @property
    def content_names(self) -> tuple[str, ...]:
        """What tells the header. Not every text's name, since "positive" is often a label."""
        return self.header


class _File(File):
    def missing_column(self, names: tuple[str, ...], flag: str, columns: list[str]) -> ReadError:
        found = ", ".join(repr(column[:40]) for column in columns[:50])
        return self.error(
            f"no column has a usual name, or one that was given (found: {found}). Name a pair's "
            "with --first-field and --second-field, or one text's with --text-field.",
            int(self.layout.get("header on line", 1)),
        )


class Table:
    """A file's rows. Columns are chosen for the whole file, so a blank cell changes no meaning."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self.path, self._columns = path, columns
        pair = filter(None, (columns.first_field, columns.second_field))
        named = (*pair, *columns.negative_fields, *columns.text_fields, *_FIRST, *_ALONE)
        header = (*named, columns.label_field or "label", "score", "sentence2", "text2")
        options = dict(columns) | {"text_fields": (*named, *_SECOND, "negative"), "header": header}
        self._file = _File(path, _Reading(**options))
        self.rows = list(table_rows(self._file))
        if not self.rows:
            raise InvalidInputError(f"{path} holds no examples.")
        for row in self.rows:
            if row.fault:
                raise row.error(row.fault)
        filled = {key: v for row in self.rows for key, v in row.fields.items() if v is not None}
        self._filled = replace(self.rows[0], fields=filled)

    @property
    def has_first(self) -> bool:
        return bool(self._columns.first_field or self._columns.second_field or self._find(*_FIRST))

    @property
    def is_scored(self) -> bool:
        """Whether pairs have scores, or must. If not, each pair matches."""
        rated = not self._columns.first_field and self._find(*_RATED)
        return bool(self._columns.label_field or self._find("score", "label") or rated)

    @property
    def is_pair(self) -> bool:
        """Whether a row to classify has two texts."""
        columns = self._columns
        if columns.second_field or columns.first_field or columns.text_fields:
            return bool(columns.second_field)
        return bool((self._find(*_FIRST) and self._find(*_SECOND, *_ALONE)) or self._find(*_RATED))

    def pair(self, row: Row) -> tuple[str, str]:
        first, second = self._pair
        return text_of(row, first), text_of(row, second)

    def text(self, row: Row) -> str:
        return "\n\n".join(text_of(row, key) for key in self._alone)

    def negatives(self, row: Row) -> list[str]:
        """A cell may hold one text or a list of them."""
        cells = ((key, row.fields.get(row.key(key) or key)) for key in self._negatives)
        texts = [
            text_of(replace(row, fields={key: one}), key)
            for key, cell in cells
            for one in (cell if isinstance(cell, list) else [cell])
            if one is not None
        ]
        return [text for text in texts if text.strip()]

    def label(self, *usual: str) -> str:
        """The labels' column."""
        return self._key(self._columns.label_field, usual, "--label-field")

    def scores(self) -> list[float]:
        key, scores = self.label("score", "label", "class"), []
        for row in self.rows:
            value = row.fields.get(key)
            scores.append(float(value) if isinstance(value, bool) else row.number(key))
            if not math.isfinite(scores[-1]):
                raise row.error("the score must be a finite number.")
        return scores

    def note_unread_numbers(self) -> None:
        """For pairs that are all taken to match, which a column of scores would gainsay."""
        for key, value in self._filled.fields.items():
            if isinstance(value, int | float) and not folded(key).endswith(("id", "idx", "index")):
                message = f"every pair is taken to match, and {key!r} is not read. If it holds "
                self._file.warn("unread", None, f"{message}scores, name it with --label-field.")

    @cached_property
    def _pair(self) -> tuple[str, str]:
        first = self._key(self._columns.first_field, _FIRST, "--first-field")
        others = tuple(name for name in (*_SECOND, *_ALONE) if name != folded(first))
        return first, self._key(self._columns.second_field, others, "--second-field")

    @cached_property
    def _alone(self) -> list[str]:
        first = self._columns.first_field
        names = [first] if first else self._columns.text_fields or [None]
        return [self._key(name, (*_ALONE, *_FIRST), "--text-field") for name in names]

    @cached_property
    def _negatives(self) -> list[str]:
        named = [self._key(name, (), "--negative-field") for name in self._columns.negative_fields]
        return named or list(filter(_NEGATIVE.fullmatch, self._filled.fields))

    def _find(self, *usual: str) -> str | None:
        """Never the column that was named as the label, or a model would be shown its answer."""
        label = folded(self._columns.label_field or "")
        return self._filled.key(*(name for name in usual if name != label))

    def _key(self, named: str | None, usual: tuple[str, ...], flag: str) -> str:
        if (key := self._filled.key(named) if named else self._find(*usual)) is None:
            reason = self._filled.lacks(*[named] if named else usual).rejected.reason
            raise self._filled.error(f"{reason} Name the column with {flag}.")
        return key


@dataclass(frozen=True)
class Examples:
    """Where examples are. A table is read only once, since it may be a pipe."""

    path: Path
    columns: Columns

    @cached_property
    def table(self) -> Table:
        return Table(self.path, self.columns)


def text_of(row: Row, key: str) -> str:
    """JSON can hold half of a character, as where a text was cut short. No tokenizer takes that."""
    if escaped(text := row.text(key)) != text:
        raise row.error(f"{key!r} is not valid Unicode: it holds half of a character.")
    return text
