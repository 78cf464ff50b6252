"""What a collection stores."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import orjson

from galvan.data import fields
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import InvalidInputError

MAX_ID = 4096
Vector = Sequence[float] | Floats


@dataclass(frozen=True, kw_only=True)
class Document:
    text: str = ""
    id: str | None = None
    """Left out, it is derived from the contents, so a document sent twice is stored once."""
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    vector: Vector | None = None
    """A vector made elsewhere. The document is then one passage, and is not embedded."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A document, checked and in the form in which it is stored."""

    id: str
    title: str | None
    text: str
    metadata: bytes
    fields: set[fields.Field]
    vector: Floats | None
    digest: bytes
    """Covers all that decides the passages and their vectors."""
    source: str | None = None
    """The file or folder that it was indexed from."""

    @classmethod
    def of(cls, document: Document, dimensions: int) -> Self:
        title, text, id_ = document.title, document.text, document.id
        if not all(
            isinstance(part, str) for part in (text, title or "", "" if id_ is None else id_)
        ):
            raise InvalidInputError("id, title and text must be strings.")
        if len(id_ or "") > MAX_ID:
            raise InvalidInputError(f"An id may have {MAX_ID:,} characters.")
        vector = None if document.vector is None else unit_vector(document.vector, dimensions)
        indexed = fields.of_metadata(document.metadata)
        own = b"" if vector is None else vector.tobytes()
        digest = hashlib.sha256(to_json([title, text]) + own).digest()[:16]
        if id_ is None:
            contents = digest + to_json(document.metadata, orjson.OPT_SORT_KEYS)
            id_ = hashlib.sha256(contents).hexdigest()[:32]
        to_json(id_)
        metadata = to_json(document.metadata)
        return cls(
            id=id_,
            title=title,
            text=text,
            metadata=metadata,
            fields=indexed,
            vector=vector,
            digest=digest,
        )


@dataclass(frozen=True)
class Passages:
    """A document's passages: each one's start and end in the text, and its unit vector."""

    spans: list[tuple[int, int]]
    vectors: Floats
    cut: bool = False
    """Whether the model read only the start of the text."""


def to_json(value: Any, option: int | None = None) -> bytes:
    try:
        return orjson.dumps(value, option=option)
    except TypeError as error:
        raise InvalidInputError(f"This cannot be stored as JSON: {error}.") from error


def unit_vector(vector: Vector, dimensions: int) -> Floats:
    values = np.asarray(vector, np.float64)
    if values.shape != (dimensions,):
        raise InvalidInputError(f"The vector has {values.size} numbers, and needs {dimensions}.")
    largest = np.abs(values).max()
    if not 0 < largest < np.inf:
        raise InvalidInputError("A vector must be finite, and not all zeros.")
    values = values / largest  # so that squaring cannot overflow
    return np.asarray(values / np.sqrt(values @ values), np.float32)


def with_title(title: str | None, text: str) -> str:
    """What a model reads of a document or a passage."""
    return f"{title} {text}" if title else text


def merged(metadata: Any, patch: Any) -> Any:
    """A JSON merge patch (RFC 7396): objects merge, null removes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    result = dict(metadata) if isinstance(metadata, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result
