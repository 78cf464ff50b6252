"""Remembers which keys of a document's metadata were patched, so that indexing again keeps them.

Only the keys are recorded, because their values are in the stored metadata. They form a tree: a
key maps to the patched keys inside it, or to True if its whole value was set or removed.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from galvan.data import json_size
from galvan_core.support.errors import InvalidInputError

MAX_KEYS = 40_000
_MAX_KEY_CHARACTERS = 2**21
_MAX_DEPTH = 254  # orjson writes nothing deeper.

Keys = dict[str, "Keys"] | Literal[True]
Metadata = dict[str, Any]


@dataclass(frozen=True)
class Patches:
    keys: Keys = field(default_factory=dict)
    is_complete: bool = True
    """Format 1 recorded no patches, so a document from it may have more than `keys` says."""

    def with_patch(self, patch: Metadata) -> Self:
        keys = _union(self.keys, _keys_of(patch))
        size = json_size.measure(keys, MAX_KEYS)
        # Removed keys pile up without end. Keeping all of the metadata forgets none of them.
        is_too_large = size.values > MAX_KEYS or size.characters > _MAX_KEY_CHARACTERS
        return replace(self, keys=True if is_too_large else keys)

    def completed(self, stored: Metadata, from_source: Metadata, *, is_same_row: bool) -> "Patches":
        """Work out the patches that were not recorded, from what the source gives now.

        `is_same_row` means that the source is known to give what it gave before them.
        """
        if not is_same_row and _is_whole_file(from_source) and "file" not in stored:
            found = _keys_of(stored)  # In format 1, such a file gave no metadata.
        else:
            # In any other row, a value that differs may as well have been edited in the source.
            found = _differences(stored, from_source, only_added=not is_same_row)
        return Patches(_union(self.keys, found))

    def apply(self, stored: Metadata, from_source: Metadata) -> Metadata:
        """Return the source's metadata, with each patched key as it is in the stored metadata."""
        merged: Metadata = _apply(self.keys, stored, from_source)
        return merged


def parse_keys(value: Any) -> Keys:
    """Check keys that come from outside a collection."""
    pending = [(value, 0)]
    count = 0
    while pending:
        keys, depth = pending.pop()
        count += 1
        if not (keys is True or isinstance(keys, dict)) or depth > _MAX_DEPTH or count > MAX_KEYS:
            raise InvalidInputError("The patched keys are not valid.")
        if keys is not True:
            pending += [(inner, depth + 1) for inner in keys.values()]
    checked: Keys = value
    return checked


def _apply(keys: Keys, stored: Any, from_source: Any) -> Any:
    if not (isinstance(keys, dict) and isinstance(stored, dict)):
        return stored
    merged = dict(from_source) if isinstance(from_source, dict) else {}
    for key, inner_keys in keys.items():
        if key in stored:
            merged[key] = _apply(inner_keys, stored[key], merged.get(key))
        else:
            merged.pop(key, None)
    return merged


def _keys_of(value: Any) -> Keys:
    if not isinstance(value, dict):
        return True
    return {key: _keys_of(inner) for key, inner in value.items()}


def _union(first: Keys, second: Keys) -> Keys:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return True
    return first | {key: _union(first.get(key, {}), inner) for key, inner in second.items()}


def _differences(stored: Metadata, original: Metadata, *, only_added: bool) -> dict[str, Keys]:
    keys: dict[str, Keys] = {}
    if not only_added:
        keys = {key: True for key in original if key not in stored}
    for key, value in stored.items():
        if key not in original:
            keys[key] = _keys_of(value)
        elif isinstance(value, dict) and isinstance(original[key], dict):
            inner_keys = _differences(value, original[key], only_added=only_added)
            if inner_keys:
                keys[key] = inner_keys
        elif not only_added and (value != original[key] or type(value) is not type(original[key])):
            keys[key] = True
    return keys


def _is_whole_file(metadata: Metadata) -> bool:
    file = metadata.get("file")
    return isinstance(file, dict) and file.keys() >= {"path", "type"}
