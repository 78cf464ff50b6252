"""Which columns of a table hold an example's texts and its label."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from galvan.errors import InvalidInputError
from galvan.indexing.readers import ReadOptions, Row, read_rows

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

    def rows(self, path: Path) -> Iterator[Row]:
        named = (self.first_field, self.second_field, *self.negative_fields, *self.text_fields)
        texts = (*filter(None, named), *_FIRST, *_SECOND, *_ALONE, "negative")
        row = None
        for row in read_rows(path, self.model_copy(update={"text_fields": texts})):
            yield row
        if row is None:
            raise InvalidInputError(f"{path} holds no examples.")

    def has_first(self, row: Row) -> bool:
        return bool(self.first_field or self.second_field or row.key(*_FIRST))

    def has_label(self, row: Row) -> bool:
        return bool(self.label_field or row.key("score", "label"))

    def pair(self, row: Row) -> tuple[str, str]:
        first = _key(row, self.first_field, _FIRST, "--first-field")
        others = tuple(name for name in (*_SECOND, *_ALONE) if name != first.lower())
        return row.text(first), row.text(_key(row, self.second_field, others, "--second-field"))

    def is_pair(self, row: Row) -> bool:
        """Whether a row to classify has two texts."""
        if self.second_field or self.first_field or self.text_fields:
            return bool(self.second_field)
        both = row.key(*_FIRST) and row.key(*_SECOND, *_ALONE)
        return bool(both or row.key("sentence1", "text1", "premise"))

    def text(self, row: Row) -> str:
        names = [self.first_field] if self.first_field else self.text_fields or [None]
        keys = (_key(row, name, (*_ALONE, *_FIRST), "--text-field") for name in names)
        return "\n\n".join(map(row.text, keys))

    def negatives(self, row: Row) -> list[str]:
        """A cell may hold one text or a list of them."""
        keys = [_key(row, name, (), "--negative-field") for name in self.negative_fields]
        texts = []
        for key in keys or filter(_NEGATIVE.fullmatch, row.fields):
            value = row.fields[key]
            if isinstance(value, list):
                if not all(isinstance(one, str) for one in value):
                    raise row.error(f"{key!r} must be text, or a list of texts.")
                texts += value
            elif value is not None:
                texts.append(row.text(key))
        return [text for text in texts if text.strip()]

    def label_key(self, row: Row, *usual: str) -> str:
        return _key(row, self.label_field, usual, "--label-field")

    def score(self, row: Row) -> float:
        key = self.label_key(row, "score", "label")
        score = float(row.fields[key]) if isinstance(row.fields[key], bool) else row.number(key)
        if not math.isfinite(score):
            raise row.error("the score must be a finite number.")
        return score


def _key(row: Row, named: str | None, usual: tuple[str, ...], flag: str) -> str:
    names = (named,) if named else usual
    if (key := row.key(*names)) is None:
        raise row.error(f"{row.lacks(*names).rejected.reason} Name the column with {flag}.")
    return key
