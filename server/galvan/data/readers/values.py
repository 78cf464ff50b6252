"""Parses one cell as a value of a given type."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from galvan.data.readers.dates import iso_date
from galvan.data.readers.options import FieldType

_MISSING = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
_MAX_CHARACTERS = 5000  # No number or date is longer, and the patterns take memory for each group.


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ’\xa0\u202f]\d{{3}})+"
    if thousands == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # India groups digits as 12,34,567.
    return re.compile(
        rf"([-+−]?)({grouped}|\d*)(?:[{decimal}](\d+))?([eE][-+]?\d{{1,3}})?", re.ASCII
    )


_DECIMAL_POINT = _number_pattern(decimal=".", thousands=",")
_DECIMAL_COMMA = _number_pattern(decimal=",", thousands=".")
_FULL_WIDTH_TO_ASCII = str.maketrans("＋，－．／０１２３４５６７８９：", "+,-./0123456789:")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def convert(value: Any, field_type: FieldType) -> Any:
    """Return the value as that type, or raise ValueError if it does not fit."""
    if value is None:
        return None
    if isinstance(value, list):
        return [convert(element, field_type) for element in value]
    if isinstance(value, dict):
        raise ValueError(value)
    if field_type == "text":
        return str(value).lower() if isinstance(value, bool) else str(value)
    if type(value) in (int, float) and field_type.startswith("number"):
        return value
    text = str(value).strip()
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(text)
    text = to_ascii_digits(text)
    return None if is_missing(text) else _PARSERS[field_type](text)


def is_missing(cell: Any) -> bool:
    """Whether the cell stands for no value, in a column of any type but text."""
    return str(cell).lower() in _MISSING


def to_ascii_digits(text: str) -> str:
    return text if text.isascii() else text.translate(_FULL_WIDTH_TO_ASCII)


def _number(pattern: re.Pattern[str], text: str) -> int | float:
    match = pattern.fullmatch(text)
    if not match:
        raise ValueError(text)
    sign, whole, fraction, exponent = match.groups("")
    if not whole and not fraction:
        raise ValueError(text)
    digits = sign.replace("−", "-") + re.sub(r"\D", "", whole)
    if not fraction and not exponent:
        return int(digits)
    number = float(f"{digits}.{fraction or 0}{exponent}")
    if not math.isfinite(number):
        raise ValueError(text)
    return number


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(text)
    return _BOOLEANS[text.lower()]


_PARSERS: dict[FieldType, Callable[[str], Any]] = {
    "number": partial(_number, _DECIMAL_POINT),
    "number-comma": partial(_number, _DECIMAL_COMMA),
    "boolean": _boolean,
    "date": partial(iso_date, None),
    "date-dmy": partial(iso_date, "dmy"),
    "date-mdy": partial(iso_date, "mdy"),
}
