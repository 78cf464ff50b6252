"""Decodes JSON values and makes rows of them, in the same way for JSON and for JSON Lines."""

import json
import re
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.limits import MAX_ROW_VALUES
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import Row

STRING_CONTENTS = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
"""A pattern for what is between a string's quotes."""
_UP_TO_A_VALUE = re.compile(rf'(?:"{STRING_CONTENTS}"?|[^"[{{,:]++)*+[\[{{,:]', re.DOTALL)


class _AmbiguousObject(dict[str, Any]):
    """An object that gives one name two different values."""

    repeated_name: str


def json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for name, value in pairs:
            if members[name] != value:
                ambiguous = _AmbiguousObject(members)
                ambiguous.repeated_name = name
                return ambiguous
    return members


# Unlike orjson, this decoder never rounds a long integer. It also accepts NaN, which is how Python
# writes a missing number, and a line break that was typed inside quotes.
DECODER = json.JSONDecoder(
    object_pairs_hook=json_object,
    parse_constant=lambda name: None if name == "NaN" else float(name),
    strict=False,
)


def has_too_many_values(text: str) -> bool:
    """Count values without decoding them. Three characters, `[],`, would take 64 bytes."""
    if len(text) <= MAX_ROW_VALUES:
        return False
    position = 0
    for _ in range(MAX_ROW_VALUES):
        match = _UP_TO_A_VALUE.match(text, position)
        if not match:
            return False
        position = match.end()
    return True


def json_row(file: File, line: int, value: Any) -> Row:
    if isinstance(value, _AmbiguousObject):
        fault = f"the field {quote(value.repeated_name)} has two values."
        return Row(file.name, line, dict(value), fault)
    if isinstance(value, dict):
        return Row(file.name, line, value)
    return Row(file.name, line, {}, "each row must be one JSON object.", raw=value)
