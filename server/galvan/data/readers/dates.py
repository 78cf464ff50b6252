"""Parses the usual spellings of a date, with its time and zone, into ISO form."""

import calendar
import re
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Literal

Order = Literal["dmy", "mdy"]

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,+\-Z]*)?", re.ASCII)
FIRST_SHORT_YEAR = 1950
"""A year of two digits is taken to be in the hundred years that start here."""
NAME_OF_A_DATE = re.compile(r"date|day$|_at$|created|modified|lastmod|published", re.IGNORECASE)
UNCERTAIN_DATE = "is not a date whose day, month, year and zone are certain"

_MAX_CHARACTERS = 100
_LIKE_A_DATE = re.compile(
    r"""
    (\d{4}|\d\d?) [-/.]\ ? (\d\d?|[a-z]{3}) [-/.]\ ? (\d{2,4}|\d\.) \.? ([\ tz+].*)?
    | .* \b\d{4},?\ \d\d?:\d\d .*
    # The month may be in any language, as in "20. März 2024" and "1 de mayo de 2024".
    | \d\d?\.?\ ?(de\ )? [^\W\d]{3,12} \.?\ ?(de\ )? (19|20)\d\d ([\ ,:].*)?
    | [^\W\d]{3,12}\.?\ \d\d?,\ ? (19|20)\d\d
    """,
    re.IGNORECASE | re.VERBOSE,
)

_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}
# Names that several zones share, such as CST, IST and BST, are left out.
_ZONES_BY_HOURS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "pdt mst",
    -6: "mdt",
    -5: "est cdt",
    -4: "edt",
    0: "z ut utc gmt wet",
    1: "cet mez west",
    2: "cest mesz eet sast",
    3: "eest msk",
    8: "hkt sgt awst",
    9: "jst kst",
    10: "aest",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_ZONE_HOURS = {name: hours for hours, names in _ZONES_BY_HOURS.items() for name in names.split()}

# Each of these rewrites a spelling as one that `_DATE` matches.
_REWRITES = [
    (re.compile(pattern, re.ASCII), replacement)
    for pattern, replacement in (
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
        (r"(?<=\d)(?:st|nd|rd|th)\b(?: of)?", ""),
        (r"^([a-z]{3} \d\d?) (\d\d:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # May 1 08:00:00 UTC 2024
        (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?", r"\1-\2-\3 "),
        (r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    )
]
_DATE = re.compile(
    r"""
    (?P<first>\d{1,4}|[a-z]{3,9}) (?P<separator>[-/.]|\.?\ )
    (?P<second>\d\d?|[a-z]{3,9}) (?:[-/.]|[.,]?\ )
    (?P<third>\d{1,4})
    (?:
        (?:,?\ (?:at\ |-\ )?|,?t|:)
        (?P<hour>\d\d?) (?=:|\ ?[ap]\.?m)
        (?::(?P<minute>\d\d) (?::(?P<seconds>\d\d) (?:[.,](?P<fraction>\d{1,9}))?)?)?
        (?:\ ?(?P<meridiem>[ap])\.?m\.?)?
        (?:\ ?(?P<zone>
            (?:utc|gmt)? (?P<sign>[-+]) (?P<zone_hours>\d\d?) (?::?(?P<zone_minutes>[0-5]\d))?
            (?:\ [a-z]{3,5}|\ ?[(\[].*[)\]])?  # A name after an offset adds nothing.
            | [a-z]{1,4}
        ))?
    )?
    """,
    re.ASCII | re.VERBOSE,
)


def iso_date(order: Order | None, text: str) -> str:
    """Return the form that filters compare as a date, or raise ValueError.

    Without an order, a date that is all digits must start with its year.
    """
    if ISO_DATE.fullmatch(text):
        datetime.fromisoformat(text)  # This raises ValueError if there is no such day.
        return text.replace(" ", "T")
    parts = _parts(text)
    if not parts:
        raise ValueError(text)
    day = _day(order, parts).isoformat()
    return f"{day}T{_time(parts)}" if parts["hour"] else day


def looks_like_a_date(text: str) -> bool:
    return bool(_LIKE_A_DATE.fullmatch(text[:_MAX_CHARACTERS]))


def has_short_year(text: str) -> bool:
    if ISO_DATE.match(text):
        return False
    parts = _parts(text)
    return bool(parts) and not _starts_with_year(parts) and len(parts["third"]) == 2


@lru_cache(maxsize=16)  # Inference asks for each order in turn.
def _parts(text: str) -> dict[str, str]:
    text = " ".join(text.lower().split())
    match = _DATE.fullmatch(text)
    if not match:
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
        match = _DATE.fullmatch(text.rstrip())
    return match.groupdict("") if match else {}


def _starts_with_year(parts: dict[str, str]) -> bool:
    return len(parts["first"]) == 4 and parts["first"].isdigit()


def _day(order: Order | None, parts: dict[str, str]) -> date:
    first, second, third = parts["first"], parts["second"], parts["third"]
    if _starts_with_year(parts):
        year, month, day = first, second, third
    elif second.isalpha() or (order == "dmy" and first.isdigit()):
        day, month, year = first, second, third
    elif first.isalpha() or order == "mdy":
        month, day, year = first, second, third
    elif parts["separator"] == "-" and len(first) == len(second) == len(third) == 2:
        year, month, day = first, second, third
    else:
        raise ValueError("the order of the day and the month is not known")
    return date(_year(year), _MONTHS.get(month) or int(month), int(day))


def _year(digits: str) -> int:
    if len(digits) == 2:
        return FIRST_SHORT_YEAR + (int(digits) - FIRST_SHORT_YEAR) % 100
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)


def _time(parts: dict[str, str]) -> str:
    hour = int(parts["hour"])
    if parts["meridiem"]:
        hour %= 12
    if parts["meridiem"] == "p":
        hour += 12
    clock = time(hour, int(parts["minute"] or 0), int(parts["seconds"] or 0), tzinfo=_zone(parts))
    return with_fraction(clock.isoformat(), parts["fraction"])


def with_fraction(iso_time: str, digits: str) -> str:
    """Put a fraction after a time's whole seconds. It may be finer than `datetime` can hold."""
    end = len("00:00:00")
    return f"{iso_time[:end]}.{digits}{iso_time[end:]}" if digits else iso_time


def _zone(parts: dict[str, str]) -> timezone | None:
    if parts["sign"]:
        offset = timedelta(hours=int(parts["zone_hours"]), minutes=int(parts["zone_minutes"] or 0))
        return timezone(-offset if parts["sign"] == "-" else offset)
    if not parts["zone"]:
        return None
    if parts["zone"] not in _ZONE_HOURS:
        raise ValueError(parts["zone"])
    return timezone(timedelta(hours=_ZONE_HOURS[parts["zone"]]))
