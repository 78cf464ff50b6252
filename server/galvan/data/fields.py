"""Flattens metadata into the fields that filters test. Stores keep them, so they are a format."""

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
_MAX_PATH_LENGTH = 512
_MAX_TEXT_LENGTH = 256
_MAX_DATE_LENGTH = 40
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,+\-Z]*)?", re.ASCII)
_EPOCH = datetime.fromtimestamp(0, UTC)


class ValueKind(IntEnum):
    """A value compares only with others of its kind."""

    NULL = 0
    BOOLEAN = 1
    NUMBER = 2
    TEXT = 3
    DATE = 4  # Microseconds since 1970.
    DATE_TEXT = 5  # A date as it is written, to compare with texts that are not dates.
    LIST = 6  # A hash of the whole list.
    OBJECT = 7  # A hash of the whole object.


Value = int | float | str
Key = tuple[ValueKind, Value]
Field = tuple[str, ValueKind, Value]
"""A dotted path and one key of the value there."""

# A nested value is reached by many paths, so its keys are cached under its `id()`.
_KeyCache = dict[int, list[Key]]


def of_metadata(metadata: dict[str, Any]) -> set[Field]:
    if not isinstance(metadata, dict):
        raise InvalidInputError("metadata must be an object.")
    fields = list(islice(_object_fields("", metadata, {}), MAX_FIELDS + 1))
    if len(fields) > MAX_FIELDS:
        raise InvalidInputError(f"The metadata holds too many values (over {MAX_FIELDS // 2:,}).")
    return set(fields)


def _object_fields(prefix: str, members: dict[str, Any], cache: _KeyCache) -> Iterator[Field]:
    for name, value in members.items():
        yield from _value_fields(f"{prefix}{name}", value, cache)


def _value_fields(path: str, value: Any, cache: _KeyCache) -> Iterator[Field]:
    if len(path) > _MAX_PATH_LENGTH:
        raise InvalidInputError(
            f"A metadata key, with its parents, may have at most {_MAX_PATH_LENGTH} characters."
        )
    # As in MongoDB, a list is matched as a whole, by any element, and by position.
    elements = value if isinstance(value, list) else []
    for item in [value, *elements]:
        for kind, key in index_keys(item, cache):
            yield path, kind, key
        if isinstance(item, dict):
            yield from _object_fields(f"{path}.", item, cache)
    for position, element in enumerate(elements):
        yield from _value_fields(f"{path}.{position}", element, cache)


def index_keys(value: Any, cache: _KeyCache | None = None) -> list[Key]:
    """Return a value's keys. An ISO date has two: first as a text, and then as an instant."""
    if cache is None:
        cache = {}
    if id(value) not in cache:
        cache[id(value)] = _compute_keys(value, cache)
    return cache[id(value)]


def range_keys(bound: str | float) -> list[Key]:
    """Return the keys that a bound stands for. Two dates compare as instants, the rest as text."""
    kind, key = index_keys(bound)[-1]
    if kind == ValueKind.DATE:
        return [(kind, key), (ValueKind.TEXT, bound)]
    if kind == ValueKind.TEXT:
        return [(kind, key), (ValueKind.DATE_TEXT, key)]
    return [(kind, key)]


def _compute_keys(value: Any, cache: _KeyCache) -> list[Key]:
    def serialize(part: Any) -> str:
        kind, key = index_keys(part, cache)[0]
        return f"{kind:d}:{len(str(key))}:{key}"

    if value is None:
        return [(ValueKind.NULL, 0)]
    if isinstance(value, bool):
        return [(ValueKind.BOOLEAN, int(value))]
    if isinstance(value, int | float):
        return [(ValueKind.NUMBER, _number(value))]
    if isinstance(value, str):
        return _text_keys(value)
    if isinstance(value, list):
        return [(ValueKind.LIST, _hash("".join(map(serialize, value))))]
    if isinstance(value, dict):
        members = sorted(serialize(name) + serialize(member) for name, member in value.items())
        return [(ValueKind.OBJECT, _hash("".join(members)))]
    raise InvalidInputError(f"A {type(value).__name__} is not a JSON value.")


def _number(value: float) -> int | float:
    if not abs(value) < 2**1023 or math.isnan(value):
        raise InvalidInputError("A number must be finite.")
    is_int64 = value == int(value) and abs(value) < 2**63
    return int(value) if is_int64 else float(value)


def _text_keys(text: str) -> list[Key]:
    instant = _microseconds(text)
    if instant is not None:
        return [(ValueKind.DATE_TEXT, text), (ValueKind.DATE, instant)]
    if len(text) > _MAX_TEXT_LENGTH:
        # The start of a long text keeps its order, and the hash keeps its equality.
        return [(ValueKind.TEXT, text[:_MAX_TEXT_LENGTH] + _hash(text))]
    return [(ValueKind.TEXT, text)]


def _microseconds(text: str) -> int | None:
    """Return the instant of an ISO date, or None if the text is not one."""
    if len(text) > _MAX_DATE_LENGTH or not _ISO_DATE.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
