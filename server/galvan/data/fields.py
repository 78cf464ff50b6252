"""Metadata as rows of the filter index. Collections store these rows, so their form is a format."""

import hashlib
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from itertools import islice
from typing import Any

from galvan_core.support.errors import InvalidInputError

MAX_FIELDS = 20_000
_MAX_PATH = 512
_LONG_TEXT = 256
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,+\-Z]*)?", re.ASCII)
_EPOCH = datetime.fromtimestamp(0, UTC)


class Kind(IntEnum):
    """Values compare only with others of their kind."""

    NULL = 0
    BOOLEAN = 1
    NUMBER = 2
    TEXT = 3
    DATE = 4  # as an instant
    DATE_TEXT = 5  # as it is written, to compare with texts that are not dates
    LIST = 6  # this and the next, by a hash of the whole
    OBJECT = 7


Value = int | float | str
Key = tuple[Kind, Value]
Field = tuple[str, Kind, Value]
_Known = dict[int, list[Key]]  # by object, since a nested value is reached by many paths


def of_metadata(metadata: dict[str, Any]) -> set[Field]:
    if not isinstance(metadata, dict):
        raise InvalidInputError("metadata must be an object.")
    found = list(islice(_members("", metadata, {}), MAX_FIELDS + 1))
    if len(found) > MAX_FIELDS:
        raise InvalidInputError(f"The metadata holds too many values (over {MAX_FIELDS // 2:,}).")
    return set(found)


def _members(prefix: str, members: dict[str, Any], known: _Known) -> Iterator[Field]:
    for name, value in members.items():
        yield from _fields(f"{prefix}{name}", value, known)


def _fields(path: str, value: Any, known: _Known) -> Iterator[Field]:
    if len(path) > _MAX_PATH:
        raise InvalidInputError(
            f"A metadata key, with its parents, may have {_MAX_PATH} characters."
        )
    # As in MongoDB, a list answers for itself, for each element, and for each position.
    for one in [value, *value] if isinstance(value, list) else [value]:
        yield from ((path, *key) for key in keys(one, known))
        if isinstance(one, dict):
            yield from _members(f"{path}.", one, known)
    for position, one in enumerate(value) if isinstance(value, list) else ():
        yield from _fields(f"{path}.{position}", one, known)


def keys(value: Any, known: _Known | None = None) -> list[Key]:
    """A value's keys in the index. An ISO date has two: as text, and last, as an instant."""
    known = {} if known is None else known
    if id(value) not in known:
        known[id(value)] = _keys(value, known)
    return known[id(value)]


def _keys(value: Any, known: _Known) -> list[Key]:
    def label(part: Any) -> str:
        kind, key = keys(part, known)[0]
        return f"{kind:d}:{len(str(key))}:{key}"

    if value is None or isinstance(value, bool):
        return [(Kind.NULL, 0) if value is None else (Kind.BOOLEAN, int(value))]
    if isinstance(value, int | float):
        return [(Kind.NUMBER, _number(value))]
    if isinstance(value, str):
        if instant := _instant(value):
            return [(Kind.DATE_TEXT, value), instant]
        # A long text keeps its start, for order, and a hash, for equality.
        return [
            (Kind.TEXT, value if len(value) <= _LONG_TEXT else value[:_LONG_TEXT] + _hash(value))
        ]
    if isinstance(value, list):
        return [(Kind.LIST, _hash("".join(map(label, value))))]
    if isinstance(value, dict):
        members = sorted(label(name) + label(one) for name, one in value.items())
        return [(Kind.OBJECT, _hash("".join(members)))]
    raise InvalidInputError(f"A {type(value).__name__} is not a JSON value.")


def comparable(value: str | float) -> list[Key]:
    """The keys that an order compares with: two dates as instants, and otherwise texts as texts."""
    kind, key = keys(value)[-1]
    if kind == Kind.DATE:
        return [(kind, key), (Kind.TEXT, value)]
    return [(kind, key), (Kind.DATE_TEXT, key)] if kind == Kind.TEXT else [(kind, key)]


def _number(value: float) -> int | float:
    if not abs(value) < 2**1023 or math.isnan(value):
        raise InvalidInputError("A number must be finite.")
    return int(value) if value == int(value) and abs(value) < 2**63 else float(value)


def _instant(text: str) -> Key | None:
    if len(text) > 40 or not _ISO_DATE.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return Kind.DATE, (moment - _EPOCH) // timedelta(microseconds=1)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
