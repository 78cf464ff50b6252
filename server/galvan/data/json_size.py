"""Checks that a Python value is JSON, and measures it, before anything is built from it."""

import math
from dataclasses import dataclass
from typing import Any

from galvan_core.support.errors import InvalidInputError

_MAX_DEPTH = 254  # orjson writes no more.


@dataclass
class JsonSize:
    values: int = 0
    """How many values lie inside, at any depth."""
    characters: int = 0
    """The length of all its names and texts."""
    longest_path: int = 0
    """The most characters in a name together with its parents' names."""
    has_long_integer: bool = False
    """Whether it holds an integer that fits neither 64 signed bits nor 64 unsigned ones."""


def measure(root: Any, max_values: int) -> JsonSize:
    """Measure a value, and stop as soon as it is known to hold more than `max_values`."""
    size = JsonSize()
    pending = [(root, 1, -1)]  # A value, its depth, and the length of its dotted path.
    while pending:
        value, depth, path_length = pending.pop()
        size.longest_path = max(size.longest_path, path_length)
        if isinstance(value, str):
            size.characters += len(value)
        elif isinstance(value, list | dict):
            size.values += len(value)
            if size.values > max_values:
                break
            if depth > _MAX_DEPTH:
                raise InvalidInputError(f"A value may be nested at most {_MAX_DEPTH} deep.")
            if isinstance(value, list):
                pending += [(element, depth + 1, path_length) for element in value]
                continue
            for name, member in value.items():
                if not isinstance(name, str):
                    raise InvalidInputError("The keys of an object must be strings.")
                size.characters += len(name)
                pending.append((member, depth + 1, path_length + 1 + len(name)))
        elif value is not None:
            _check_number(value)
            size.has_long_integer |= isinstance(value, int) and not -(2**63) <= value < 2**64
    return size


def _check_number(value: Any) -> None:
    if not isinstance(value, int | float):
        raise InvalidInputError(f"A {type(value).__name__} is not a JSON value.")
    is_finite = abs(value) < 2**1023 if isinstance(value, int) else math.isfinite(value)
    if not is_finite:
        raise InvalidInputError("A number must be finite.")
