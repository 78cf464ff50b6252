"""Documents, their checks, and the form in which collections store them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from galvan.data import json_size
from galvan.data.outline import Outline, check_outline, outline_from_json, outline_to_json
from galvan.data.patches import Patches
from galvan_core.support.arrays import Floats, Span
from galvan_core.support.errors import InvalidInputError

MAX_ID = 4096
MAX_TITLE_BYTES = 2**16
MAX_METADATA_BYTES = 2**20
MAX_METADATA_VALUES = 20_000
_MAX_PATH_LENGTH = 512
Vector = Sequence[float] | Floats


@dataclass(frozen=True, kw_only=True)
class Document:
    text: str = ""
    id: str | None = None
    """The default is derived from the contents, so a document sent twice is stored once."""
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    vector: Vector | None = None
    """A vector made elsewhere. The document is then one passage, and is not embedded."""
    outline: Outline | None = None
    """Its headings, pages, code blocks and tables. Like `vector`, it is not read back."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A document that has been checked, in the form in which it is stored."""

    id: str
    title: str | None
    text: str
    metadata: bytes
    vector: Floats | None
    digest: bytes
    """A hash of everything that decides the passages and their vectors."""
    source: str | None = None
    """The file or folder that the document was indexed from."""
    outline: bytes | None = None
    """The outline as JSON, unless it is empty."""
    patches: Patches | None = None
    """A copy of a stored document has these, and its metadata holds their values already."""
    passages: "Passages | None" = None
    """A copy that brings these is not embedded again."""

    @classmethod
    def of(cls, document: Document, dimensions: int, *, stored: bool = False) -> Self:
        """Check a document. Collections store the digest and derived id, so neither may change.

        A document that is already `stored` may be larger than a new one.
        """
        _check_strings(document)
        if not stored:
            _check_title(document.title or "")
        vector = None if document.vector is None else unit_vector(document.vector, dimensions)
        metadata = to_json(document.metadata) if stored else _metadata_json(document.metadata)
        if document.outline is not None:
            check_outline(document.outline, len(document.text))
        outline = outline_json(document.outline)
        digest = content_digest(document.title, document.text, vector)
        id_ = derived_id(digest, document.metadata) if document.id is None else document.id
        to_json(id_)  # This refuses an id that is not valid Unicode.
        return cls(
            id=id_,
            title=document.title,
            text=document.text,
            metadata=metadata,
            vector=vector,
            digest=digest_with_outline(digest, outline),
            outline=outline,
        )

    def parse_outline(self) -> Outline | None:
        return outline_from_json(orjson.loads(self.outline)) if self.outline else None


@dataclass(frozen=True)
class Passages:
    """A document's passages: the span of each in the text, and its unit vector."""

    spans: list[Span]
    vectors: Floats
    truncated: bool = False
    """Whether the model read only part of the text."""


def are_unit_vectors(vectors: Floats) -> NDArray[np.bool_]:
    """Flag the vectors that a store may hold. One that is not finite is never flagged."""
    squared_lengths = np.einsum("ij,ij->i", vectors, vectors)
    return np.asarray(np.abs(squared_lengths - 1) < 1e-3)


def content_digest(title: str | None, text: str, vector: Floats | None) -> bytes:
    contents = to_json([title, text])
    if vector is not None:
        contents += vector.tobytes()
    return hashlib.sha256(contents).digest()[:16]


def digest_with_outline(digest: bytes, outline: bytes | None) -> bytes:
    return digest if outline is None else hashlib.sha256(digest + outline).digest()[:16]


def derived_id(digest: bytes, metadata: dict[str, Any]) -> str:
    """The digest is the one without the outline, so that a better reader changes no id."""
    return hashlib.sha256(digest + to_json(metadata, orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def outline_json(outline: Outline | None) -> bytes | None:
    if outline is None or not (outline.sections or outline.blocks):
        return None
    return bytes(memoryview(to_json(outline_to_json(outline))))


def _check_strings(document: Document) -> None:
    id_ = "" if document.id is None else document.id
    if not all(isinstance(value, str) for value in (id_, document.title or "", document.text)):
        raise InvalidInputError("id, title and text must be strings.")
    if len(id_) > MAX_ID:
        raise InvalidInputError(f"An id may have at most {MAX_ID:,} characters.")


def _check_title(title: str) -> None:
    if len(title[: MAX_TITLE_BYTES + 1].encode(errors="surrogatepass")) > MAX_TITLE_BYTES:
        raise InvalidInputError(f"A title may have at most {MAX_TITLE_BYTES:,} bytes of UTF-8.")


def _metadata_json(metadata: Any, max_bytes: int = MAX_METADATA_BYTES) -> bytes:
    """Check metadata against every limit, and return it in the form in which it is stored."""
    if not isinstance(metadata, dict):
        raise InvalidInputError("metadata must be an object.")
    size = json_size.measure(metadata, MAX_METADATA_VALUES)
    if size.values > MAX_METADATA_VALUES:
        raise InvalidInputError(
            f"The metadata holds too many values (over {MAX_METADATA_VALUES:,})."
        )
    if size.longest_path > _MAX_PATH_LENGTH:
        raise InvalidInputError(
            f"A metadata key, with its parents, may have at most {_MAX_PATH_LENGTH} characters."
        )
    if size.has_long_integer:
        raise InvalidInputError(
            "An integer in metadata must fit in 64 bits. Send a longer one as a string."
        )
    if size.characters <= max_bytes:
        encoded = to_json(metadata)
        if len(encoded) <= max_bytes:
            # orjson's result keeps the whole buffer in which it was written, so it is copied.
            return bytes(memoryview(encoded))
    raise InvalidInputError(f"Metadata may have at most {MAX_METADATA_BYTES:,} bytes of JSON.")


def count_values(metadata: bytes) -> int:
    """Return an upper bound on the number of values in stored metadata, without parsing it."""
    return min(sum(map(metadata.count, (b",", b"[", b"{"))), MAX_METADATA_VALUES)


def to_json(value: Any, option: int | None = None) -> bytes:
    try:
        return orjson.dumps(value, option=option)
    except TypeError as error:
        raise InvalidInputError(f"This cannot be stored as JSON: {error}.") from error


def check_dimensions(vector: NDArray[Any], dimensions: int) -> None:
    if vector.shape != (dimensions,):
        raise InvalidInputError(f"The vector has {vector.size} numbers, and needs {dimensions}.")


def unit_vector(vector: Vector, dimensions: int) -> Floats:
    values = np.asarray(vector, np.float64)
    check_dimensions(values, dimensions)
    largest = np.abs(values).max()
    if not 0 < largest < np.inf:
        raise InvalidInputError("A vector must be finite, and not all zeros.")
    values = values / largest  # Now squaring cannot overflow.
    return np.asarray(values / np.sqrt(values @ values), np.float32)


def with_title(title: str | None, text: str) -> str:
    """Return the text that a model reads for a document or a passage."""
    return f"{title} {text}" if title else text


def patched_json(stored: bytes, patch: dict[str, Any]) -> bytes:
    """Patch stored metadata. Metadata from before the limit on bytes may change, but not grow."""
    # The patch may also hold a null for each value that it removes.
    max_values = 2 * MAX_METADATA_VALUES
    if json_size.measure(patch, max_values).values > max_values:
        raise InvalidInputError(f"The patch holds too many values (over {max_values:,}).")
    merged = merge_patch(orjson.loads(stored), patch)
    return _metadata_json(merged, max(len(stored), MAX_METADATA_BYTES))


def keeping_patches(entry: Entry, stored: bytes, patches: Patches) -> tuple[bytes, Patches]:
    """Return the metadata and the patches of a document that its source gives again as `entry`."""
    old = orjson.loads(stored)
    new = orjson.loads(entry.metadata)
    if not patches.is_complete:
        is_same_row = entry.id == derived_id(entry.digest, new)
        patches = patches.completed(old, new, is_same_row=is_same_row)
    merged = patches.apply(old, new)
    # Patches change the order of the keys, which is no change to the document.
    if to_json(merged, orjson.OPT_SORT_KEYS) == to_json(old, orjson.OPT_SORT_KEYS):
        return stored, patches
    return to_json(merged), patches


def merge_patch(target: Any, patch: Any) -> Any:
    """Apply a JSON merge patch (RFC 7396): objects merge, null removes, and the rest replaces."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merge_patch(result.get(key), value)
    return result
