"""Parses one cell as a value of a given type."""

import calendar
import math
import re
from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial
from typing import Any

from galvan.data.readers.options import FieldType

MISSING = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
"""These stand for no value, in a column of any type but text."""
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
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,+\-Z]*)?", re.ASCII)
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:[-/.]|\.? )(\d\d?|[a-z]{3,9})(?:[-/.]|[.,]? )(\d{1,4})"
    r"(?:,?[ t](\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?)?",
    re.ASCII,
)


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
    text = text.translate(_FULL_WIDTH_TO_ASCII)
    return None if text.lower() in MISSING else _PARSERS[field_type](text)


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


def _date(order: str | None, text: str) -> str:
    """Return the date in ISO form, which is what filters compare as dates."""
    if _ISO_DATE.fullmatch(text):
        datetime.fromisoformat(text)  # This raises ValueError if there is no such day.
        return text.replace(" ", "T")
    match = _DATE.fullmatch(text.lower())
    if not match:
        raise ValueError(text)
    first, second, third, hour, minute, seconds, meridiem = match.groups("")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif second.isalpha() or (order == "dmy" and first.isdigit()):
        day, month, year = first, second, third
    elif first.isalpha() or order == "mdy":
        month, day, year = first, second, third
    else:
        raise ValueError(text)
    if len(year) != 4:  # The century would be a guess.
        raise ValueError(text)
    parsed_date = date(int(year), _MONTHS.get(month) or int(month), int(day))
    if not hour:
        return parsed_date.isoformat()
    hours = int(hour)
    if meridiem:
        hours %= 12
    if meridiem == "pm":
        hours += 12
    return datetime.combine(parsed_date, time(hours, int(minute), int(seconds or 0))).isoformat()


_PARSERS: dict[FieldType, Callable[[str], Any]] = {
    "number": partial(_number, _DECIMAL_POINT),
    "number-comma": partial(_number, _DECIMAL_COMMA),
    "boolean": _boolean,
    "date": partial(_date, None),
    "date-dmy": partial(_date, "dmy"),
    "date-mdy": partial(_date, "mdy"),
}
