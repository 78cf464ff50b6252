"""Gives each column one type, from all of its cells or from --field-type."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.options import FieldType, folded
from galvan.data.readers.rows import Row
from galvan.data.readers.values import MISSING, convert

_KINDS: tuple[FieldType, ...] = ("number", "number-comma", "date", "date-dmy", "date-mdy")
_RIVALS: list[tuple[FieldType, FieldType]] = [("number", "number-comma"), ("date-dmy", "date-mdy")]
_COUNTED = 200
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Codes that only look like numbers: 007, a telephone number, 12E3, or too many digits to compare.
_CODE = re.compile(r"-?0\d.*|\+[\d ]{7,}|\d+[eE]\d+|-?\d{19,}")
_SHORT_DATE = re.compile(r"\d\d?[-/](\d\d?|[A-Za-z]{3})[-/]\d\d|\d\d\.\d\d\.\d\d")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_SERIAL_DAYS = range(20_000, 60_000)  # 1954 to 2064
_MEASURE = re.compile(r"\(?-?[$€£¥] ?-?[\d.,]+\)?|-?[\d.,]+\s?[%$€£¥]|\([\d.,]+\)|[\d.,]+-")

Cell = tuple[int, Any]
"""A line, and a value on it."""


class Column:
    """Hears every cell, and keeps the types that all of them could have."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._possible: list[FieldType] = [*_KINDS, "boolean"]
        self._count = 0
        self._fitting = Counter[FieldType]()
        self._misfits: dict[FieldType, Cell] = {}
        self._doubts: dict[FieldType, Cell] = {}
        self._unread: Cell | None = None

    def add(self, line: int, value: Any) -> None:
        value = value.strip() if isinstance(value, str) else value
        if (not self._possible and self._count >= _COUNTED) or str(value).lower() in MISSING:
            return
        readings = _readings(value)
        self._count += 1
        self._fitting.update(readings.keys())
        for kind in [kind for kind in self._possible if kind not in readings]:
            self._possible.remove(kind)
            self._misfits[kind] = line, value
        for one, other in _RIVALS:
            if readings.get(one) != readings.get(other):
                self._doubts.setdefault(one, (line, value))
        if self._count == 1 and (
            _SHORT_DATE.fullmatch(str(value)) or _MEASURE.fullmatch(str(value))
        ):
            self._unread = line, value

    def type(self, file: File) -> FieldType:
        if not self._count:
            return "text"
        if not self._possible:
            self._explain_text(file)
            return "text"
        kind = self._possible[0]
        if kind in self._doubts and dict(_RIVALS)[kind] in self._possible:
            self._settle(file, kind)
        return kind

    def _settle(self, file: File, kind: FieldType) -> None:
        line, value = self._doubts[kind]
        other = dict(_RIVALS)[kind]
        first, second = convert(value, kind), convert(value, other)
        flag = f"--field-type {self.name}="
        # Programs write 1.234 for a fraction; only where semicolons separate is that in real doubt.
        if kind == "number" and "." in value and file.layout.get("separator") in ("','", "'\\t'"):
            message = f"{value!r} in {self.name!r} is read as {first}. For {second}, give "
            return file.warn(self.name, line, f"{message}{flag}{other}.")
        raise file.error(
            f"{value!r} in {self.name!r} could be {first} or {second}. Give {flag}{kind} for the "
            f"first, {flag}{other} for the second, or {flag}text.",
            line,
        )

    def _explain_text(self, file: File) -> None:
        """Filters cannot compare text as numbers or dates, so a near miss is worth a word."""
        for kind, count in self._fitting.most_common(1):
            if 2 * count >= self._count:
                line, value = self._misfits[kind]
                message = f"{self.name!r} is read as text because of {str(value)[:40]!r}. To read "
                message += f"it as {kind}, give --field-type {self.name}={kind}."
                return file.warn(self.name, line, message)
        if self._unread:
            line, value = self._unread
            message = (
                f"{self.name!r} is read as text: {value!r} is not a plain number or full date."
            )
            file.warn(self.name, line, message)
        return None


def _readings(value: Any) -> dict[FieldType, Any]:
    """What a cell would be under each type that it can have."""
    if isinstance(value, bool) or str(value).lower() in ("true", "false"):
        return {"boolean": convert(value, "boolean")}
    if not isinstance(value, str) or _INTEGER.fullmatch(value):
        return {"number": value, "number-comma": value}
    readings = {}
    for kind in _KINDS if len(value) < 50 else ():
        if not (kind.startswith("number") and _CODE.fullmatch(value)):
            with suppress(ValueError):
                readings[kind] = convert(value, kind)
    return readings


def _note_disguise(file: File, row: Row, key: str, value: Any) -> None:
    """A value keeps the type that its file states, though filters may then not compare it."""
    if not isinstance(value, str):
        if "date" in key.lower() and _SERIAL_DAYS.start <= value < _SERIAL_DAYS.stop:
            message = f"{key!r} is read as numbers. If {value} is a spreadsheet's count of days, "
            file.warn(key, row.line, f"{message}format the column as dates and save it again.")
    elif key not in file.types and not _ISO_DAY.match(value):
        kinds = " or ".join(f"{key}={kind}" for kind in _distinct(_readings(value.strip())))
        if kinds:
            message = f"{key!r} is read as text, as {value!r} is written. To convert it, give "
            file.warn(key, row.line, f"{message}--field-type {kinds}.")


def _distinct(readings: dict[FieldType, Any]) -> list[FieldType]:
    """The simplest type for each different reading."""
    return [*{value: kind for kind, value in reversed(readings.items())}.values()][::-1]


def typed(row: Row, types: dict[str, FieldType]) -> Row:
    """The row with its values converted. `types` has folded names."""
    fields = dict(row.fields)
    for key, value in row.fields.items():
        if not row.fault and (kind := types.get(folded(key))):
            try:
                fields[key] = convert(value, kind)
            except ValueError:
                return replace(row, fault=f"{str(value)[:40]!r} in {key!r} is not a {kind}.")
    return replace(row, fields=fields)


def with_given_types(file: File, rows: Iterable[Row]) -> Iterator[Row]:
    """Applies --field-type, also inside `metadata`, and tells of a field that mixes types."""
    given = {folded(name): kind for name, kind in file.options.field_types.items()}
    options, unmet = file.options, set(given)
    own = set(map(folded, (*options.id_names, *options.text_names, *options.title_names)))
    own |= {"space_id"}
    first_is_text: dict[str, bool] = {}
    is_empty = True
    for plain in rows:
        row = typed(plain, given) if given else plain
        nested = row.fields.get(holder := "metadata")
        if not isinstance(nested, dict):
            nested = {}
        elif given:
            inner = typed(replace(row, fields=nested), given)
            row = replace(inner, fields=row.fields | {holder: (nested := inner.fields)})
        for key, value in (nested | row.fields).items():
            if unmet:
                unmet.discard(folded(key))
            if type(value) not in (str, int, float) or value == "" or len(first_is_text) > 10_000:
                continue
            is_text = isinstance(value, str)
            if key not in first_is_text and folded(key) not in (*own, *given):
                _note_disguise(file, row, key, value)
            if first_is_text.setdefault(key, is_text) != is_text and folded(key) not in own:
                message = f"{key!r} holds both numbers and text, which filters keep apart. Give "
                file.warn(key, row.line, f"{message}--field-type {key}=number or {key}=text.")
        is_empty = False
        yield row
    if is_empty:
        file.warn("empty", None, "the file holds no rows.")
    for name in sorted(unmet):
        file.warn(name, None, f"--field-type names {name!r}, which no row has.")
