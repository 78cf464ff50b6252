"""Parses a MongoDB-style filter into a tree of plain values, which a store evaluates."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from galvan.data.fields import Key, ValueKind, index_keys, range_keys
from galvan_core.support.errors import InvalidInputError

MAX_CONDITIONS = 256
MAX_VALUES = 10_000

Inequality = Literal[">", ">=", "<", "<="]
Bound = tuple[Inequality, Key]

_COMPARISONS: dict[str, Inequality] = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_OPERATORS = "$eq $ne $gt $gte $lt $lte $in $nin $exists $and $or $not"
_EXPECTED_OPERANDS = {
    **dict.fromkeys(_COMPARISONS, "a number, a text or a date"),
    "$in": "a list",
    "$nin": "a list",
    "$exists": "true or false",
    "$not": "operators",
}


@dataclass(frozen=True)
class Condition:
    """A test of the values that a document has at `path`, as `galvan.data.fields` lists them.

    "exists" holds if there is any value, and "in" if a value is one of `keys`. "range" holds if
    each of `bounds` is met by some value. The bounds are all of one kind.
    """

    path: str
    test: Literal["exists", "in", "range"]
    keys: tuple[Key, ...] = ()
    bounds: tuple[Bound, ...] = ()

    @property
    def kinds(self) -> set[ValueKind]:
        return {kind for kind, _ in self.keys} | {kind for _, (kind, _) in self.bounds}


@dataclass(frozen=True)
class Combination:
    operator: Literal["and", "or", "not"]
    operands: tuple["Filter", ...]
    """There is at least one operand, and "not" has exactly one."""


Filter = Condition | Combination


def parse(source: dict[str, Any]) -> Filter:
    """Check the whole filter, so that a bad one is refused before any of it runs."""
    tree = _parse_object(source)
    conditions = list(_conditions(tree))
    if len(conditions) > MAX_CONDITIONS:
        raise InvalidInputError(f"A filter may hold {MAX_CONDITIONS} conditions. Use $in.")
    if sum(len(condition.keys) for condition in conditions) > MAX_VALUES:
        raise InvalidInputError(f"A filter may hold {MAX_VALUES:,} values.")
    return tree


def _conditions(tree: Filter) -> Iterator[Condition]:
    if isinstance(tree, Condition):
        yield tree
    else:
        for operand in tree.operands:
            yield from _conditions(operand)


def _parse_object(source: Any) -> Filter:
    if not isinstance(source, dict) or not source:
        raise InvalidInputError("A filter must be an object with at least one condition.")
    return _combine("and", [_parse_clause(str(key), value) for key, value in source.items()])


def _parse_clause(key: str, value: Any) -> Filter:
    if key in ("$and", "$or"):
        if not isinstance(value, list) or not value:
            raise InvalidInputError(f"{key} takes a list of one or more filters.")
        return _combine("and" if key == "$and" else "or", map(_parse_object, value))
    if key == "$not":
        return _not(_parse_object(value))
    if key.startswith("$"):
        raise _unknown_operator(key)
    if isinstance(value, dict) and any(str(name).startswith("$") for name in value):
        return _parse_operators(key, value)
    return _one_of(key, [value])


def _parse_operators(path: str, operators: dict[str, Any]) -> Filter:
    operands = []
    # Bounds of one kind form one condition, since a narrow range can have two broad halves.
    bounds_by_kind: dict[ValueKind, list[list[Bound]]] = defaultdict(list)
    for name, value in operators.items():
        if name in _COMPARISONS and isinstance(value, str | int | float):
            keys = range_keys(value)
            kind, _ = keys[0]
            bounds_by_kind[kind].append([(_COMPARISONS[name], key) for key in keys])
        else:
            operands.append(_parse_operator(path, name, value))
    for bounds in bounds_by_kind.values():
        # A text or a date has two keys, so it gives two alternative ranges.
        ranges = [Condition(path, "range", bounds=group) for group in zip(*bounds, strict=True)]
        operands.append(_combine("or", ranges))
    return _combine("and", operands)


def _parse_operator(path: str, name: str, value: Any) -> Filter:
    match name, value:
        case "$eq", _:
            return _one_of(path, [value])
        case "$ne", _:
            return _not(_one_of(path, [value]))
        case "$in", list():
            return _one_of(path, value)
        case "$nin", list():
            return _not(_one_of(path, value))
        case "$exists", int():
            exists = Condition(path, "exists")
            return exists if value else _not(exists)
        case "$not", dict() if value:
            return _not(_parse_operators(path, value))
        case "$gte" | "$lte", None:
            return _one_of(path, [None])
        case "$gt" | "$lt", None:
            return _one_of(path, [])
    if name not in _EXPECTED_OPERANDS:
        raise _unknown_operator(name)
    raise InvalidInputError(f"{name} on {path!r} takes {_EXPECTED_OPERANDS[name]}.")


def _one_of(path: str, values: list[Any]) -> Filter:
    # One value past the limit is enough for `parse` to refuse the filter.
    keys = tuple(index_keys(value)[-1] for value in values[: MAX_VALUES + 1])
    condition = Condition(path, "in", keys)
    if (ValueKind.NULL, 0) in keys:  # Null also matches a missing field.
        return _combine("or", [condition, _not(Condition(path, "exists"))])
    return condition


def _not(operand: Filter) -> Filter:
    return Combination("not", (operand,))


def _combine(operator: Literal["and", "or"], filters: Iterable[Filter]) -> Filter:
    operands = tuple(filters)
    return operands[0] if len(operands) == 1 else Combination(operator, operands)


def _unknown_operator(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"{name!r} is not an operator that can be used there. The operators are {_OPERATORS}."
    )
