"""Metadata as rows of the filter index. Collections store these rows, so their form is a format."""

import hashlib
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from itertools import islice
from typing import Any

from galvan.errors import InvalidInputError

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
    DATE = 4
    LIST = 5  # this and the next, by a hash of the whole
    OBJECT = 6


Value = int | float | str
Key = tuple[Kind, Value]
Field = tuple[str, Kind, Value]


def of_metadata(metadata: dict[str, Any]) -> set[Field]:
    if not isinstance(metadata, dict):
        raise InvalidInputError("metadata must be an object.")
    found = list(islice(_members("", metadata), MAX_FIELDS + 1))
    if len(found) > MAX_FIELDS:
        raise InvalidInputError(f"The metadata holds too many values (over {MAX_FIELDS // 2:,}).")
    return set(found)


def _members(prefix: str, members: dict[str, Any]) -> Iterator[Field]:
    for name, value in members.items():
        yield from _fields(f"{prefix}{name}", value)


def _fields(path: str, value: Any) -> Iterator[Field]:
    if len(path) > _MAX_PATH:
        raise InvalidInputError(
            f"A metadata key, with its parents, may have {_MAX_PATH} characters."
        )
    # As in MongoDB, a list answers for itself, for each element, and for each position.
    for one in [value, *value] if isinstance(value, list) else [value]:
        yield from ((path, *key) for key in keys(one))
        if isinstance(one, dict):
            yield from _members(f"{path}.", one)
    for position, one in enumerate(value) if isinstance(value, list) else ():
        yield from _fields(f"{path}.{position}", one)


def keys(value: Any) -> list[Key]:
    """A value's keys in the index. An ISO date has two: as text, and last, as an instant."""
    if value is None or isinstance(value, bool):
        return [(Kind.NULL, 0) if value is None else (Kind.BOOLEAN, int(value))]
    if isinstance(value, int | float):
        return [(Kind.NUMBER, _number(value))]
    if isinstance(value, str):
        # A long text keeps its start, for order, and a hash, for equality.
        text = value if len(value) <= _LONG_TEXT else value[:_LONG_TEXT] + _hash(value)
        return [(Kind.TEXT, text), *_instant(value)]
    if isinstance(value, list):
        return [(Kind.LIST, _hash("".join(map(_label, value))))]
    if isinstance(value, dict):
        members = sorted(_label(name) + _label(one) for name, one in value.items())
        return [(Kind.OBJECT, _hash("".join(members)))]
    raise InvalidInputError(f"A {type(value).__name__} is not a JSON value.")


def _label(value: Any) -> str:
    kind, key = keys(value)[0]
    return f"{kind:d}:{len(str(key))}:{key}"


def _number(value: float) -> int | float:
    if not abs(value) < 2**1023 or math.isnan(value):
        raise InvalidInputError("A number must be finite.")
    return int(value) if value == int(value) and abs(value) < 2**63 else float(value)


def _instant(text: str) -> list[Key]:
    try:
        moment = datetime.fromisoformat(text) if _ISO_DATE.fullmatch(text) else None
    except ValueError:
        return []
    if moment is None:
        return []
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return [(Kind.DATE, (moment - _EPOCH) // timedelta(microseconds=1))]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
