"""Infers one type for a column from all of its cells."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.options import FieldType
from galvan.data.readers.quoting import printable, quote
from galvan.data.readers.values import MISSING, convert

# If several of these fit a column, the first is chosen.
_PARSED_TYPES: tuple[FieldType, ...] = ("number", "number-comma", "date", "date-dmy", "date-mdy")
# The two types of a pair can give one cell different values.
_ALTERNATIVES: dict[FieldType, FieldType] = {"number": "number-comma", "date-dmy": "date-mdy"}
# Once a column is known to be text, only this many cells are examined to explain why.
_SAMPLED_CELLS = 200
_MAX_PARSED_CHARACTERS = 49

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Codes that only look like numbers: 007, a telephone number, 12E3, or too many digits to compare.
_CODE = re.compile(r"-?0\d.*|\+[\d ]{7,}|\d+[eE]\d+|-?\d{19,}")
_TWO_DIGIT_YEAR = re.compile(r"\d\d?[-/](\d\d?|[A-Za-z]{3})[-/]\d\d|\d\d\.\d\d\.\d\d")
# Money, percentages, and the negative numbers of accounting: (5) and 5-.
_AMOUNT = re.compile(r"\(?-?[$€£¥] ?-?[\d.,]+\)?|-?[\d.,]+\s?[%$€£¥]|\([\d.,]+\)|[\d.,]+-")

_Cell = tuple[int, Any]
"""A line number and a value."""


class TypeInference:
    """Is given every cell of a column, and keeps the types that fit all of them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._possible: list[FieldType] = [*_PARSED_TYPES, "boolean"]
        self._cell_count = 0
        self._fit_counts = Counter[FieldType]()
        self._first_cell: _Cell = (0, None)
        self._first_misfit: dict[FieldType, _Cell] = {}
        self._first_ambiguous: dict[FieldType, _Cell] = {}

    def add(self, line: int, value: Any) -> None:
        if not self._possible and self._cell_count >= _SAMPLED_CELLS:
            return
        if isinstance(value, str):
            value = value.strip()
        if str(value).lower() in MISSING:
            return
        cell = (line, value)
        if self._cell_count == 0:
            self._first_cell = cell
        self._cell_count += 1
        parsed = possible_values(value)
        self._fit_counts.update(parsed.keys())
        for field_type in self._possible.copy():
            if field_type not in parsed:
                self._possible.remove(field_type)
                self._first_misfit[field_type] = cell
        for field_type, alternative in _ALTERNATIVES.items():
            if parsed.get(field_type) != parsed.get(alternative):
                self._first_ambiguous.setdefault(field_type, cell)

    def decide(self, file: File) -> FieldType:
        if self._cell_count == 0:
            return "text"
        if not self._possible:
            self._explain_text(file)
            return "text"
        field_type = self._possible[0]
        if field_type in self._first_ambiguous and _ALTERNATIVES[field_type] in self._possible:
            self._report_ambiguity(file, field_type)
        return field_type

    def _report_ambiguity(self, file: File, field_type: FieldType) -> None:
        line, value = self._first_ambiguous[field_type]
        alternative = _ALTERNATIVES[field_type]
        first = convert(value, field_type)
        second = convert(value, alternative)
        flag = f"--field-type {printable(self.name)}="
        # Programs write 1.234 for a fraction, so with commas or tabs between cells a note will do.
        has_usual_separator = file.layout.get("separator") in (repr(","), repr("\t"))
        if field_type == "number" and "." in value and has_usual_separator:
            message = (
                f"{quote(value)} in {quote(self.name)} is read as {first}. For {second}, give "
                f"{flag}{alternative}."
            )
            file.note(self.name, line, message)
            return
        raise file.error(
            f"{quote(value)} in {quote(self.name)} could be {first} or {second}. Give "
            f"{flag}{field_type} for the first, {flag}{alternative} for the second, or "
            f"{flag}text.",
            line,
        )

    def _explain_text(self, file: File) -> None:
        """Note a column that is nearly numbers or dates, since filters will not compare it so."""
        for field_type, fit_count in self._fit_counts.most_common(1):
            if 2 * fit_count >= self._cell_count:
                line, value = self._first_misfit[field_type]
                message = (
                    f"{quote(self.name)} is read as text because of {quote(value)}. To read it as "
                    f"{field_type}, give --field-type {printable(self.name)}={field_type}."
                )
                file.note(self.name, line, message)
                return
        line, value = self._first_cell
        if _TWO_DIGIT_YEAR.fullmatch(str(value)) or _AMOUNT.fullmatch(str(value)):
            message = (
                f"{quote(self.name)} is read as text: {quote(value)} is not a plain number or "
                "full date."
            )
            file.note(self.name, line, message)


def possible_values(cell: Any) -> dict[FieldType, Any]:
    """Return the value that a cell would have under each type that fits it."""
    if isinstance(cell, bool) or str(cell).lower() in ("true", "false"):
        return {"boolean": convert(cell, "boolean")}
    if not isinstance(cell, str) or _INTEGER.fullmatch(cell):
        return {"number": cell, "number-comma": cell}
    if len(cell) > _MAX_PARSED_CHARACTERS:
        return {}
    values = {}
    for field_type in _PARSED_TYPES:
        if field_type.startswith("number") and _CODE.fullmatch(cell):
            continue
        with suppress(ValueError):
            values[field_type] = convert(cell, field_type)
    return values
