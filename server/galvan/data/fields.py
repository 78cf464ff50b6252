"""Flattens a document into the fields that filters test. Stores keep them, so they are a format.

As in MongoDB, a list is matched as a whole, by any element, and by position. Each list of objects
thus doubles the paths that reach a value. A value is stored under four paths at most, so fields
grow no faster than the metadata. Where paths are left out, a marker says so, and a filter that
needs them reads the metadata itself.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from galvan.data import keys
from galvan.data.keys import Key

Field = tuple[int, Key]
"""The id of a dotted path, and a shortened key of a value there."""

SEVERAL_VALUES = b"\x80"
"""A marker at a path that reaches more than one value."""
_MISSING_POSITIONS = b"\x81"  # A marker at a list. The next byte is the first position left out.

_MAX_POSITIONS = 32
_MAX_PATHS = 4
_POSITION = re.compile(r"(?<=\.)(0|[1-9][0-9]{0,8})(?=\.|\Z)")


def of_document(id_: str, title: str | None, metadata: dict[str, Any]) -> set[Field]:
    fields: set[Field] = set()
    for name, value in metadata.items():
        # A filter reads such a name as an operator, so these paths are free for other uses.
        if not name.startswith("$"):
            _add_value(fields, value, [name], [])
    # A date's second key, and a list around its elements, are not further values.
    counts = Counter(path for path, key in fields if not key.startswith((keys.DATE, keys.LIST)))
    fields.update((path, SEVERAL_VALUES) for path, count in counts.items() if count > 1)
    fields.add((path_id("$id"), keys.shortened(keys.of_text(id_))))
    if title is not None:
        fields.add((path_id("$title"), keys.shortened(keys.of_text(title))))
    return fields


@lru_cache(maxsize=1024)
def path_id(path: str) -> int:
    """Return a 64-bit hash, so that a long path is not stored again with each of its values."""
    digest = hashlib.blake2b(path.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def missing_position_markers(path: str) -> Iterator[tuple[str, Key, Key]]:
    """Yield each parent path, and range of markers there, that means that `path` was left out."""
    for position in _POSITION.finditer(path):
        last = _MISSING_POSITIONS + bytes([min(int(position[0]), _MAX_POSITIONS)])
        yield path[: position.start() - 1], _MISSING_POSITIONS, keys.after(last)


def values_at(metadata: dict[str, Any], path: str) -> Iterator[Any]:
    """Yield every value that a path reaches, including those that the fields leave out."""
    pending: list[tuple[Any, int]] = [
        (metadata, 0)
    ]  # A value, and where the rest of `path` starts.
    seen = set()
    while pending:
        value, start = pending.pop()
        if (id(value), start) in seen:
            continue
        seen.add((id(value), start))
        if start > len(path):
            yield value
            if isinstance(value, list):
                yield from value
        elif isinstance(value, dict):
            # A name may hold dots itself.
            for name, member in value.items():
                end = start + len(name)
                if path.startswith(name, start) and path[end : end + 1] in ("", "."):
                    pending.append((member, end + 1))
        elif isinstance(value, list):
            pending += [(element, start) for element in value if isinstance(element, dict)]
            position = _POSITION.match(path, start)
            if position and int(position[0]) < len(value):
                pending.append((value[int(position[0])], position.end() + 1))


def _add_value(fields: set[Field], value: Any, paths: list[str], list_paths: list[str]) -> Key:
    """Add a value's fields and return its key. `list_paths` reach the list that holds it."""
    all_paths = paths + list_paths
    if isinstance(value, dict):
        members = {}
        for name, member in value.items():
            members[name] = _add_value(fields, member, [f"{path}.{name}" for path in all_paths], [])
        value_keys = [keys.of_object(members)]
    elif isinstance(value, list):
        indexed = _MAX_POSITIONS if 2 * len(paths) <= _MAX_PATHS else 0
        if len(value) > indexed:
            fields.update((path_id(path), _MISSING_POSITIONS + bytes([indexed])) for path in paths)
        elements = []
        for position, element in enumerate(value):
            by_position = [f"{path}.{position}" for path in paths] if position < indexed else []
            elements.append(_add_value(fields, element, by_position, paths))
        value_keys = [keys.of_list(elements)]
    else:
        value_keys = [keys.shortened(key) for key in keys.of_value(value)]
    for path in all_paths:
        for key in value_keys:
            fields.add((path_id(path), key))
    return value_keys[0]
