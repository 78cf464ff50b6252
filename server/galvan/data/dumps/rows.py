"""The rows of a dump. Each is one document, and the first also describes the collection."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, Field, ValidationError

from galvan.data.documents import (
    Document,
    Entry,
    Passages,
    are_unit_vectors,
    content_digest,
    digest_with_outline,
)
from galvan.data.outline import outline_from_json
from galvan.data.patches import Patches, parse_keys
from galvan.data.readers.dump_rows import MARK
from galvan.data.readers.options import ReadOptions
from galvan_core.support.errors import InvalidInputError

FORMAT = 1
JSON_FIELDS = ("collection", "metadata", "outline", "patched_keys")
"""A row that is to be written holds these as JSON in bytes. One that was read has them parsed."""

DumpRow = dict[str, Any]


class DumpedModel(BaseModel, frozen=True):
    source: str
    space_id: str
    origin: str
    options: dict[str, Any]


class DumpedChunking(BaseModel, frozen=True):
    tokens: Annotated[int, Field(ge=1)]
    overlap: Annotated[int, Field(ge=0)]


class DumpedSource(BaseModel, frozen=True):
    name: str
    path: str
    options: ReadOptions


class Header(BaseModel, frozen=True):
    name: str
    documents: Annotated[int, Field(ge=0)]
    dimensions: Annotated[int, Field(ge=1)]
    model: DumpedModel | None
    chunking: DumpedChunking | None
    language: str
    sources: list[DumpedSource]


class _Passage(BaseModel, strict=True):
    start: int
    end: int
    vector: Any


class _Row(BaseModel, strict=True):
    id: str
    title: str | None
    text: str
    metadata: dict[str, Any]
    passages: Annotated[list[_Passage], Field(min_length=1, fail_fast=True)]
    outline: dict[str, Any] | None
    source: str | None
    patched_keys: Any
    patches_complete: bool
    digest: str


def to_rows(header: Header, entries: Iterable[Entry]) -> Iterator[DumpRow]:
    """An empty collection gives one row, which holds only its description."""
    description = header.model_dump_json(exclude_defaults=True).encode()
    start: DumpRow = {MARK: FORMAT, "collection": description}
    if not header.documents:
        yield start
    for entry in entries:
        yield start | _to_row(entry)
        start = {MARK: FORMAT}


def _to_row(entry: Entry) -> DumpRow:
    assert entry.passages
    assert entry.patches
    passages = zip(entry.passages.spans, entry.passages.vectors, strict=True)
    return {
        "id": entry.id,
        "title": entry.title,
        "text": entry.text,
        "metadata": entry.metadata,
        "passages": [
            {"start": start, "end": end, "vector": vector} for (start, end), vector in passages
        ],
        "outline": entry.outline,
        "source": entry.source,
        "patched_keys": orjson.dumps(entry.patches.keys),
        "patches_complete": entry.patches.is_complete,
        "digest": entry.digest.hex(),
    }


def header_of(first_row: DumpRow) -> Header:
    version = first_row.get(MARK)
    if isinstance(version, int) and version > FORMAT:
        raise InvalidInputError(
            f"the dump has format {version}, and this release reads up to {FORMAT}. Upgrade Galvan."
        )
    try:
        return Header.model_validate(first_row.get("collection"))
    except ValidationError as error:
        raise InvalidInputError(
            f"the dump is damaged. Its first row does not describe a collection ({_cause(error)})."
        ) from None


def entry_of(fields: DumpRow, dimensions: int) -> Entry:
    """Check a row as any new document is checked, and against its digest."""
    try:
        row = _Row.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(f"the row is damaged ({_cause(error)}).") from None
    document = Document(
        id=row.id,
        title=row.title,
        text=row.text,
        metadata=row.metadata,
        outline=outline_from_json(row.outline),
    )
    passages = _passages(row, dimensions)
    patches = Patches(parse_keys(row.patched_keys), row.patches_complete)
    entry = Entry.of(document, dimensions)
    entry = replace(entry, source=row.source, patches=patches, passages=passages)
    if entry.digest.hex() == row.digest:
        return entry
    # If the document came with a vector of its own, the digest covers that too.
    vector = passages.vectors[0]
    digest = digest_with_outline(content_digest(row.title, row.text, vector), entry.outline)
    if digest.hex() == row.digest and passages.spans == [(0, len(row.text))]:
        return replace(entry, vector=vector, digest=digest)
    raise InvalidInputError(
        "its title, text, outline or own vector has changed since the dump was written."
    )


def _passages(row: _Row, dimensions: int) -> Passages:
    spans = [(passage.start, passage.end) for passage in row.passages]
    if not all(0 <= start <= end <= len(row.text) for start, end in spans):
        raise InvalidInputError("a passage lies outside the text.")
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        vectors = np.array([passage.vector for passage in row.passages], np.float32)
        if vectors.shape == (len(spans), dimensions) and are_unit_vectors(vectors).all():
            return Passages(spans, vectors)
    raise InvalidInputError(f"each passage needs a vector of {dimensions} numbers and unit length.")


def _cause(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    return f"{field}: {problem['msg']}" if field else "it has no `collection`"
