"""The reading of a table from which ids are derived. Users have stored those ids, so it is fixed.

A row without an id gets a hash of its contents. If that hash followed every improvement in reading,
indexing a file again after an upgrade would store its rows twice. So the hash is taken of
`Row.id_fields`, in which:

- a column has a type only if every cell fits it, and dates have only the plain spellings below;
- a merged cell belongs to its first row and column;
- a date in one of Excel's East Asian formats is the number that the file stores;
- an INT96 timestamp of Parquet wraps around outside the years 1677 to 2262;
- there are no partition columns.
"""

import re
from typing import Any

from galvan.data.readers.dates import ISO_DATE
from galvan.data.readers.inference import TYPES, possible_values
from galvan.data.readers.options import FieldType
from galvan.data.readers.values import is_missing, to_ascii_digits

_MAX_CHARACTERS = 49
_PLAIN_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:[-/.]|\.? )(?:\d\d?|[a-z]{3,9})(?:[-/.]|[.,]? )(\d{1,4})"
    r"(?:,?[ t]\d\d?:\d\d(?::\d\d)? ?(?:[ap]m)?)?",
    re.ASCII,
)


class PlainType:
    """Is given every cell of a column, and finds the type that the column has in `id_fields`."""

    def __init__(self) -> None:
        self._possible: list[FieldType] = list(TYPES)
        self._is_empty = True

    def add(self, cell: Any) -> None:
        if not self._possible or is_missing(cell):
            return
        self._is_empty = False
        is_too_long = isinstance(cell, str) and len(cell) > _MAX_CHARACTERS
        values = {} if is_too_long else possible_values(cell)
        self._possible = [field_type for field_type in self._possible if field_type in values]
        # No cell is both a date and something else.
        if self._possible and self._possible[0].startswith("date") and not _is_plain_date(cell):
            self._possible = []

    def decide(self) -> FieldType:
        return "text" if self._is_empty or not self._possible else self._possible[0]


def _is_plain_date(cell: str) -> bool:
    text = to_ascii_digits(cell)
    if ISO_DATE.fullmatch(text) or is_missing(text):
        return True
    match = _PLAIN_DATE.fullmatch(text.lower())
    return bool(match and any(len(end) == 4 and end.isdigit() for end in match.groups()))
