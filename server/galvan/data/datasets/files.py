"""A user's file of examples, and which of its columns hold the texts and the label."""

import math
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from galvan.data.readers.files import File
from galvan.data.readers.formats import table_rows
from galvan.data.readers.options import ReadOptions, folded
from galvan.data.readers.quoting import escaped, quote
from galvan.data.readers.rows import Row
from galvan_core.support.errors import InvalidInputError

_FIRST_NAMES = ("sentence1", "text1", "query", "anchor", "question", "premise")
_SECOND_NAMES = ("sentence2", "text2", "positive", "document", "passage", "answer", "hypothesis")
_SINGLE_TEXT_NAMES = ("text", "sentence", "content", "body")
_NEGATIVE_NAME = re.compile(r"negatives?(_?\d+)?", re.IGNORECASE)
# Datasets with these columns rate their pairs, so the two texts of a pair may be unrelated.
_RATED_PAIR_NAMES = ("sentence1", "text1", "premise")


class Columns(ReadOptions):
    """How files are read, and the columns' names where they are not the usual ones."""

    first_field: str | None = None
    second_field: str | None = None
    negative_fields: tuple[str, ...] = ()
    label_field: str | None = None


class DatasetFile:
    """A file of examples. If it is a table, its rows are read once, since it may be a pipe.

    Columns are chosen for the whole table, so another column never stands in for a blank cell.
    """

    def __init__(self, path: Path, columns: Columns | None = None) -> None:
        self.path = path
        self.columns = columns or Columns()

    @cached_property
    def rows(self) -> list[Row]:
        rows = list(table_rows(self._file))
        if not rows:
            raise InvalidInputError(f"{self.path} holds no examples.")
        for row in rows:
            if row.fault:
                raise row.error(row.fault)
        return rows

    @property
    def has_pair_column(self) -> bool:
        """Whether a column of a pair was named, or one has a usual name for a first text."""
        is_named = self.columns.first_field or self.columns.second_field
        return bool(self._find(*_FIRST_NAMES) or is_named)

    @property
    def is_scored(self) -> bool:
        """Whether the pairs have scores, or need them. If not, every pair is a positive one."""
        if self._find("score", "label") or self.columns.label_field:
            return True
        return not self.columns.first_field and bool(self._find(*_RATED_PAIR_NAMES))

    @property
    def has_two_texts(self) -> bool:
        """Whether a classifier's input is a pair of texts."""
        columns = self.columns
        if columns.second_field or columns.first_field or columns.text_fields:
            return bool(columns.second_field)
        if self._find(*_RATED_PAIR_NAMES):
            return True
        return bool(self._find(*_FIRST_NAMES) and self._find(*_SECOND_NAMES, *_SINGLE_TEXT_NAMES))

    def pair(self, row: Row) -> tuple[str, str]:
        first, second = self._pair_columns
        return valid_text(row, first), valid_text(row, second)

    def text(self, row: Row) -> str:
        return "\n\n".join(valid_text(row, column) for column in self._text_columns)

    def negatives(self, row: Row) -> list[str]:
        """Return the row's negatives. A cell may hold one text or a list of them."""
        texts = []
        for column in self._negative_columns:
            cell = row.fields.get(row.key(column) or column)
            values = cell if isinstance(cell, list) else [cell]
            for value in values:
                if value is not None:
                    texts.append(valid_text(replace(row, fields={column: value}), column))
        return [text for text in texts if text.strip()]

    def label_column(self, *usual_names: str) -> str:
        return self._require(self.columns.label_field, usual_names, "--label-field")

    def scores(self) -> list[float]:
        column = self.label_column("score", "label", "class")
        scores = []
        for row in self.rows:
            value = row.fields.get(column)
            score = float(value) if isinstance(value, bool) else row.number(column)
            if not math.isfinite(score):
                raise row.error("the score must be a finite number.")
            scores.append(score)
        return scores

    def warn_of_unread_numbers(self) -> None:
        """Point out a column that may hold scores, when every pair is taken as a positive one."""
        for column, value in self._sample_row.fields.items():
            is_id = folded(column).endswith(("id", "idx", "index"))
            if isinstance(value, int | float) and not is_id:
                self._file.note(
                    "unread",
                    None,
                    f"every pair is taken to match, and {quote(column)} is not read. If it "
                    "holds scores, name it with --label-field.",
                )

    @cached_property
    def _file(self) -> File:
        columns = self.columns
        given = [name for name in (columns.first_field, columns.second_field) if name]
        given += [*columns.negative_fields, *columns.text_fields]
        names = (*given, *_FIRST_NAMES, *_SINGLE_TEXT_NAMES)
        text_fields = (*names, *_SECOND_NAMES, "negative")
        # Most second names cannot identify the header: "positive" is often a label in a cell.
        header_names = (*names, columns.label_field or "label", "score", "sentence2", "text2")
        return File(
            self.path,
            columns.model_copy(update={"text_fields": text_fields}),
            header_names=header_names,
            column_hint="Name a pair's columns with --first-field and --second-field, or a single "
            "text's with --text-field.",
            for_dataset=True,
        )

    @cached_property
    def _sample_row(self) -> Row:
        """A row with a value for every column that has one anywhere in the table."""
        fields: dict[str, object] = {}
        for row in self.rows:
            fields |= {column: value for column, value in row.fields.items() if value is not None}
        return replace(self.rows[0], fields=fields)

    @cached_property
    def _pair_columns(self) -> tuple[str, str]:
        first = self._require(self.columns.first_field, _FIRST_NAMES, "--first-field")
        names = (*_SECOND_NAMES, *_SINGLE_TEXT_NAMES)
        unused_names = tuple(name for name in names if name != folded(first))
        return first, self._require(self.columns.second_field, unused_names, "--second-field")

    @cached_property
    def _text_columns(self) -> list[str]:
        usual_names = (*_SINGLE_TEXT_NAMES, *_FIRST_NAMES)
        if self.columns.text_fields and not self.columns.first_field:
            return [
                self._require(name, usual_names, "--text-field")
                for name in self.columns.text_fields
            ]
        return [self._require(self.columns.first_field, usual_names, "--text-field")]

    @cached_property
    def _negative_columns(self) -> list[str]:
        given = self.columns.negative_fields
        if given:
            return [self._require(name, (), "--negative-field") for name in given]
        return [column for column in self._sample_row.fields if _NEGATIVE_NAME.fullmatch(column)]

    def _find(self, *usual_names: str) -> str | None:
        # The column that was named as the label is skipped, or a model would be shown its answer.
        label = folded(self.columns.label_field or "")
        return self._sample_row.key(*(name for name in usual_names if name != label))

    def _require(self, given_name: str | None, usual_names: tuple[str, ...], flag: str) -> str:
        row = self._sample_row
        column = row.key(given_name) if given_name else self._find(*usual_names)
        if column is None:
            names = (given_name,) if given_name else usual_names
            raise row.error(f"{row.lacks(*names).rejected.reason} Name the column with {flag}.")
        return column


def valid_text(row: Row, column: str) -> str:
    """Return a cell's text. JSON can hold a lone surrogate, which no tokenizer accepts."""
    text = row.text(column)
    if escaped(text) != text:
        raise row.error(f"{quote(column)} is not valid Unicode: it holds half of a character.")
    return text
