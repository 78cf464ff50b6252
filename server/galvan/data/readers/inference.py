"""Infers one type for a column from all of its cells."""

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

from galvan.data.readers.dates import (
    FIRST_SHORT_YEAR,
    ISO_DATE,
    UNCERTAIN_DATE,
    has_short_year,
    looks_like_a_date,
)
from galvan.data.readers.files import File
from galvan.data.readers.options import FieldType
from galvan.data.readers.quoting import quote, type_flag
from galvan.data.readers.values import convert, is_missing

_Types = tuple[FieldType, ...]

_NUMBER_TYPES: _Types = ("number", "number-comma")
_DATE_TYPES: _Types = ("date", "date-dmy", "date-mdy")
TYPES: _Types = (*_NUMBER_TYPES, *_DATE_TYPES, "boolean")
"""If several of these fit a column equally well, the first is chosen."""

# A column is known to be text once the cells that fit no type outnumber the others by this many.
_MAX_LEAD_OF_TEXT = 1000
_MAX_PARSED_CHARACTERS = 100
_MAX_NUMBER_CHARACTERS = 49

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Codes that only look like numbers: 007, a telephone number, 12E3, or too many digits to compare.
_CODE = re.compile(r"-?0\d.*|\+[\d ]{7,}|\d+[eE]\d+|-?\d{19,}")
_CODE_WITH_LETTERS = re.compile(r"(?=.*\d)(?=.*[a-z])[a-z\d_-]+", re.IGNORECASE)
_VERSION = re.compile(r"(?!\d\d\.\d\d\.)\d\d?\.\d\d?\.\d\d")  # 1.2.10 is seldom a date.
_PLACEHOLDER = re.compile(
    r"t\.?b\.?[acd]\.?|n\.a\.?|unknown|pending|[-–—?.]+|0000-00-00[ 0:]*", re.IGNORECASE
)
# Money, percentages, and the negative numbers of accounting: (5) and 5-.
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
_AMOUNT = re.compile(
    rf"\(?-?{_CURRENCY}\s?-?[\d.,]+\)?|-?[\d.,]+\s?(?:%|{_CURRENCY})|\([\d.,]+\)|[\d.,]+-"
)


class _Cell(NamedTuple):
    line: int
    value: Any


class TypeInference:
    """Is given every cell of a column, and finds the type that fits most of them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._counts = Counter[_Types]()
        """The cells are counted by the types that fit them."""
        self._first_cells: dict[_Types, _Cell] = {}
        self._first_ambiguous: dict[_Types, _Cell] = {}
        """For a pair of types, the first cell to which they give different values."""
        self._first_short_year: _Cell | None = None
        self._first_code: _Cell | None = None
        self._has_fraction = False
        self._placeholders = 0
        self._lead_of_text = 0

    def add(self, line: int, value: Any) -> None:
        if self._lead_of_text > _MAX_LEAD_OF_TEXT or is_missing(value):
            return
        cell = _Cell(line, value)
        values = possible_values(value)
        types = tuple(values)
        self._counts[types] += 1
        self._first_cells.setdefault(types, cell)
        if not values:
            self._add_text(cell)
            return
        self._lead_of_text -= 1
        for first, second in combinations(types, 2):
            if values[first] != values[second]:
                self._first_ambiguous.setdefault((first, second), cell)
        if isinstance(values[types[0]], float):
            self._has_fraction = True
        if types[0] in _DATE_TYPES and not self._first_short_year and has_short_year(value):
            self._first_short_year = cell

    def _add_text(self, cell: _Cell) -> None:
        text = cell.value[:_MAX_PARSED_CHARACTERS]
        if _PLACEHOLDER.fullmatch(text):
            self._placeholders += 1
            return
        self._lead_of_text += 1
        if not self._first_code and (_CODE.fullmatch(text) or _CODE_WITH_LETTERS.fullmatch(text)):
            self._first_code = cell

    def decide(self, file: File, *, may_refuse: bool) -> FieldType:
        """If the column can be read in two ways, either refuse the file or read it as text."""
        field_type = max(TYPES, key=self._fit_count)
        fit_count = self._fit_count(field_type)
        other_count = self._counts.total() - fit_count - self._placeholders
        # Among whole numbers, a cell such as 007 or 12b shows that all of them are codes.
        are_codes = field_type in _NUMBER_TYPES and self._first_code and not self._has_fraction
        if fit_count <= other_count or are_codes or self._lead_of_text > _MAX_LEAD_OF_TEXT:
            self._explain_text(file, field_type)
            return "text"
        if alternative := self._alternative(field_type):
            return self._settle(file, field_type, alternative, may_refuse)
        self._note_strays(file, field_type)
        self._note_short_year(file, field_type)
        return field_type

    def stray_count(self, field_type: FieldType) -> int:
        """Return the number of cells that the type does not fit."""
        return self._counts.total() - self._fit_count(field_type)

    def _fit_count(self, *field_types: FieldType) -> int:
        wanted = set(field_types)
        return sum(count for types, count in self._counts.items() if wanted.issubset(types))

    def _first_stray(self, field_type: FieldType) -> _Cell:
        return next(cell for types, cell in self._first_cells.items() if field_type not in types)

    def _alternative(self, field_type: FieldType) -> FieldType | None:
        """Return a type that gives a cell another value, unless the other cells rule it out."""
        for other in TYPES:
            if self._ambiguous_cell(field_type, other):
                shared_count = self._fit_count(field_type, other)
                is_ruled_out = self._fit_count(other) == shared_count < self._fit_count(field_type)
                if not is_ruled_out:
                    return other
        return None

    def _ambiguous_cell(self, first: FieldType, second: FieldType) -> _Cell | None:
        return self._first_ambiguous.get(tuple(sorted((first, second), key=TYPES.index)))

    def _settle(
        self, file: File, field_type: FieldType, alternative: FieldType, may_refuse: bool
    ) -> FieldType:
        cell = self._ambiguous_cell(field_type, alternative)
        assert cell is not None
        subject = f"{quote(cell.value)} in {quote(self.name)}"
        first = convert(cell.value, field_type)
        second = convert(cell.value, alternative)
        # Programs write 1.234 for a fraction, so with commas or tabs between cells a note will do.
        has_usual_separator = file.layout.get("separator") in (repr(","), repr("\t"))
        if field_type == "number" and "." in cell.value and has_usual_separator:
            message = f"{subject} is read as {first}. For {second}, give {self._flag(alternative)}."
            file.note(f"{self.name} fraction", cell.line, message)
            self._note_strays(file, field_type)
            return field_type
        doubt = (
            f"{subject} could be {first} or {second}. Give {self._flag(field_type)} for the first"
        )
        if may_refuse:
            choices = f"{self._flag(alternative)} for the second, or {self._flag('text')}"
            raise file.error(f"{doubt}, {choices}.", cell.line)
        message = f"{doubt}, or {self._flag(alternative)} for the second. For now it is text."
        file.note(self.name, cell.line, message)
        return "text"

    def _note_strays(self, file: File, field_type: FieldType) -> None:
        if count := self.stray_count(field_type):
            line, value = self._first_stray(field_type)
            kind = field_type.partition("-")[0]
            strays = quote(value) if count == 1 else f"{count:,} cells such as {quote(value)}"
            message = (
                f"{quote(self.name)} is read as {kind}s, except for {strays}, kept as text, which "
                f"a filter on {kind}s does not match. To reject such rows, give "
                f"{self._flag(field_type)}. To read every cell as text, give {self._flag('text')}."
            )
            file.note(self.name, line, message)

    def _note_short_year(self, file: File, field_type: FieldType) -> None:
        if self._first_short_year:
            line, value = self._first_short_year
            if day := possible_values(value).get(field_type):
                message = (
                    f"{quote(value)} in {quote(self.name)} is read as {day}. A two-digit year is "
                    f"taken to be from {FIRST_SHORT_YEAR} to {FIRST_SHORT_YEAR + 99}."
                )
                file.note(f"{self.name} century", line, message)

    def _explain_text(self, file: File, best_type: FieldType) -> None:
        """Note a column that is nearly numbers or dates, since filters will not compare it so."""
        if not self._counts:
            return
        if 2 * self._fit_count(best_type) >= self._counts.total():
            line, value = self._first_code or self._first_stray(best_type)
            message = (
                f"{quote(self.name)} is read as text because of {quote(value)}. To read it as "
                f"{best_type}, give {self._flag(best_type)}."
            )
            file.note(self.name, line, message)
            return
        for line, value in self._first_cells.values():
            text = str(value)[:_MAX_PARSED_CHARACTERS]
            if looks_like_a_date(text) and not possible_values(value):
                cause = UNCERTAIN_DATE
            elif _AMOUNT.fullmatch(text):
                cause = "is not a plain number"
            else:
                continue
            file.note(
                self.name, line, f"{quote(self.name)} is read as text: {quote(text)} {cause}."
            )

    def _flag(self, field_type: FieldType) -> str:
        return type_flag(self.name, field_type)


def possible_values(cell: Any) -> dict[FieldType, Any]:
    """Return the value that a cell would have under each type that fits it."""
    if isinstance(cell, bool):
        return {"boolean": cell}
    if not isinstance(cell, str) or _INTEGER.fullmatch(cell):
        return {"number": cell, "number-comma": cell}
    return _parsed_values(cell) if len(cell) <= _MAX_PARSED_CHARACTERS else {}


@lru_cache(maxsize=1024)
def _parsed_values(cell: str) -> dict[FieldType, Any]:
    if cell.lower() in ("true", "false"):
        return {"boolean": convert(cell, "boolean")}
    if _VERSION.fullmatch(cell):
        return {}
    if ISO_DATE.fullmatch(cell):  # Every order of day and month gives it the same value.
        day = _values(cell, ("date",)).get("date")
        return dict.fromkeys(_DATE_TYPES, day) if day else {}
    may_be_number = len(cell) <= _MAX_NUMBER_CHARACTERS and not _CODE.fullmatch(cell)
    numbers = _values(cell, _NUMBER_TYPES) if may_be_number else {}
    return numbers or _values(cell, _DATE_TYPES)


def _values(cell: str, field_types: _Types) -> dict[FieldType, Any]:
    values = {}
    for field_type in field_types:
        with suppress(ValueError):
            values[field_type] = convert(cell, field_type)
    return values
