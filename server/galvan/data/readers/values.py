"""Reads a cell as a value of a given type."""

import calendar
import math
import re
from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial
from typing import Any

from galvan.data.readers.options import FieldType

MISSING = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
"""What stands for no value, in a column of any type but text."""


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # The second kind of grouping is India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ’\xa0\u202f]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    grouped = grouped if thousands == "," else grouped.partition("|")[0]
    return re.compile(
        rf"([-+−]?)({grouped}|\d*)(?:[{decimal}](\d+))?([eE][-+]?\d{{1,3}})?", re.ASCII
    )


_POINT, _COMMA = _number_pattern(".", ","), _number_pattern(",", ".")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1B)}  # digits and their signs
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,+\-Z]*)?", re.ASCII)
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:[-/.]|\.? )(\d\d?|[a-z]{3,9})(?:[-/.]|[.,]? )(\d{1,4})"
    r"(?:,?[ t](\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?)?",
    re.ASCII,
)


def convert(value: Any, kind: FieldType) -> Any:
    """Raises ValueError if the value is not of that type."""
    if value is None:
        return None
    if isinstance(value, list):
        return [convert(one, kind) for one in value]
    if isinstance(value, dict):
        raise ValueError(value)
    if kind == "text":
        return str(value).lower() if isinstance(value, bool) else str(value)
    if type(value) in (int, float) and kind.startswith("number"):
        return value
    text = str(value).strip().translate(_FULL_WIDTH)
    return None if text.lower() in MISSING else _PARSERS[kind](text)


def _number(pattern: re.Pattern[str], text: str) -> int | float:
    found = pattern.fullmatch(text)
    if not found or not (found[2] or found[3]):
        raise ValueError(text)
    sign, whole, fraction, exponent = found.groups("")
    digits = sign.replace("−", "-") + re.sub(r"\D", "", whole)
    if not fraction and not exponent:
        return int(digits)
    if not math.isfinite(number := float(f"{digits}.{fraction or 0}{exponent}")):
        raise ValueError(text)
    return number


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(text)
    return _BOOLEANS[text.lower()]


def _date(order: str | None, text: str) -> str:
    """In ISO form, which is what filters compare as dates."""
    if _ISO.fullmatch(text):
        datetime.fromisoformat(text)
        return text.replace(" ", "T")
    if not (found := _DATE.fullmatch(text.lower())):
        raise ValueError(text)
    first, second, third, hour, minute, seconds, half = found.groups("")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif second.isalpha() or (order == "dmy" and first.isdigit()):
        day, month, year = first, second, third
    elif first.isalpha() or order == "mdy":
        month, day, year = first, second, third
    else:
        raise ValueError(text)
    if len(year) != 4:  # the century would be a guess
        raise ValueError(text)
    when = date(int(year), _MONTHS.get(month) or int(month), int(day))
    if not hour:
        return when.isoformat()
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    return datetime.combine(when, time(hours, int(minute), int(seconds or 0))).isoformat()


_PARSERS: dict[FieldType, Callable[[str], Any]] = {
    "number": partial(_number, _POINT),
    "number-comma": partial(_number, _COMMA),
    "boolean": _boolean,
    "date": partial(_date, None),
    "date-dmy": partial(_date, "dmy"),
    "date-mdy": partial(_date, "mdy"),
}
