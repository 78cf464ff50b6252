"""MongoDB's filters, answered from the filter index as a mask over document rows."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from galvan.data.fields import Key, Kind, comparable, keys
from galvan_core.support.errors import InvalidInputError

MAX_CONDITIONS = 256
MAX_VALUES = 10_000
_ORDERS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_KNOWN = "$eq $ne $gt $gte $lt $lte $in $nin $exists $and $or $not"

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Lookup:
    """The documents with a value at `path`: any at all, one of `keys`, or within `bounds`."""

    path: str
    keys: list[Key] | None = None
    bounds: list[tuple[str, Key]] | None = None
    """Each is an order, such as ">=", and what to compare with. All are of one kind."""


Find = Callable[[Lookup], Mask]
Filter = Callable[[Find], Mask]


def parse(conditions: dict[str, Any]) -> Filter:
    """Check a filter whole, before any of it runs."""
    parsed = _filter(conditions)
    lookups: list[Lookup] = []

    def count(lookup: Lookup) -> Mask:
        lookups.append(lookup)
        if len(lookups) > MAX_CONDITIONS:
            raise InvalidInputError(f"A filter may hold {MAX_CONDITIONS} conditions. Use $in.")
        return np.zeros(0, np.bool_)

    parsed(count)
    if sum(len(lookup.keys or ()) for lookup in lookups) > MAX_VALUES:
        raise InvalidInputError(f"A filter may hold {MAX_VALUES:,} values.")
    return parsed


def _filter(conditions: Any) -> Filter:
    if not isinstance(conditions, dict) or not conditions:
        raise InvalidInputError("A filter must be an object with at least one condition.")
    return _joined(np.logical_and, [_clause(str(key), value) for key, value in conditions.items()])


def _clause(key: str, value: Any) -> Filter:
    if key in ("$and", "$or"):
        if not isinstance(value, list) or not value:
            raise InvalidInputError(f"{key} takes a list of one or more filters.")
        return _joined(
            np.logical_and if key == "$and" else np.logical_or, list(map(_filter, value))
        )
    if key == "$not":
        return _negated(_filter(value))
    if key.startswith("$"):
        raise _unknown(key)
    if isinstance(value, dict) and any(str(name).startswith("$") for name in value):
        return _operators(key, value)
    return _one_of(key, [value])


def _operators(path: str, operators: dict[str, Any]) -> Filter:
    parts, ranges = [], defaultdict(list)
    for name, value in operators.items():
        if name in _ORDERS and isinstance(value, str | int | float):
            # Bounds of a kind go together, since a narrow range can be two broad halves.
            bounds = [(_ORDERS[name], key) for key in comparable(value)]
            ranges[bounds[0][1][0]].append(bounds)
        else:
            parts.append(_operator(path, name, value))
    for same_kind in ranges.values():
        ways = [_lookup(Lookup(path, bounds=list(way))) for way in zip(*same_kind, strict=True)]
        parts.append(_joined(np.logical_or, ways))
    return _joined(np.logical_and, parts)


def _operator(path: str, name: str, value: Any) -> Filter:
    match name, value:
        case "$eq", _:
            return _one_of(path, [value])
        case "$ne", _:
            return _negated(_one_of(path, [value]))
        case "$in", list():
            return _one_of(path, value)
        case "$nin", list():
            return _negated(_one_of(path, value))
        case "$exists", int():
            return _lookup(Lookup(path)) if value else _negated(_lookup(Lookup(path)))
        case "$not", dict() if value:
            return _negated(_operators(path, value))
        case _, None if name in _ORDERS:
            return _one_of(path, [None] if name.endswith("e") else [])
    takes = dict.fromkeys(_ORDERS, "a number, a text or a date")
    takes |= {"$in": "a list", "$nin": "a list", "$exists": "true or false", "$not": "operators"}
    if name not in takes:
        raise _unknown(name)
    raise InvalidInputError(f"{name} on {path!r} takes {takes[name]}.")


def _one_of(path: str, values: list[Any]) -> Filter:
    wanted = [keys(value)[-1] for value in values[: MAX_VALUES + 1]]
    found = _lookup(Lookup(path, wanted))
    if (Kind.NULL, 0) not in wanted:
        return found
    return _joined(np.logical_or, [found, _negated(_lookup(Lookup(path)))])  # missing is null


def _lookup(lookup: Lookup) -> Filter:
    return lambda find: find(lookup)


def _negated(inner: Filter) -> Filter:
    return lambda find: ~inner(find)


def _joined(operator: np.ufunc, parts: list[Filter]) -> Filter:
    return lambda find: reduce(operator, (part(find) for part in parts))


def _unknown(name: str) -> InvalidInputError:
    return InvalidInputError(f"{name!r} is not an operator that can stand there. Known: {_KNOWN}.")
