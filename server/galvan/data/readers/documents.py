"""Rows to documents."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from galvan.data.documents import Document, Entry
from galvan.data.readers.files import File
from galvan.data.readers.options import ReadOptions, folded
from galvan.data.readers.rows import ReadError, Rejected, Row
from galvan_core.support.errors import InvalidInputError

_SAMPLE = 1000


@dataclass(frozen=True)
class Found:
    document: Document
    """Always has an id: the row's own, or the one that a collection would derive."""
    file: str
    line: int | None
    space_id: str | None = None
    """The space of the document's vector, if the row names it."""


def with_fields_checked(file: File, rows: Iterator[Row]) -> Iterator[Row]:
    """Fails once, not at every row, if the first rows all lack the text or a field named."""
    options = file.options
    needs = {options.content_names: "--text-field"}
    needs |= {(name,): "--text-field" for name in options.text_fields}
    for name, flag in (options.id_field, "--id-field"), (options.title_field, "--title-field"):
        needs |= {(name,): flag} if name else {}
    needs |= {(options.vector_field,): "--vector-field"} if options.vector_field else {}
    first, columns = [], dict[str, None]()
    for row in rows:
        first.append(row)
        columns |= dict.fromkeys(names := file.columns or row.fields)
        present = set(map(folded, names))
        needs = {key: flag for key, flag in needs.items() if present.isdisjoint(map(folded, key))}
        if not needs or len(first) == _SAMPLE:
            break
    if needs and columns:
        raise file.missing_column(*next(iter(needs.items())), list(columns))
    return chain(first, rows)


def roles(row: Row, options: ReadOptions) -> dict[str, str]:
    """The fields that are not metadata, each with what it is for."""
    found = {row.key(*options.id_names): "id", row.key(*options.title_names): "title"}
    found |= dict.fromkeys(
        _text_keys(row, options), "text"
    )  # a title named as text is not repeated
    if options.vector_field or (row.key("vector") and row.key("space_id")):
        found |= {row.key(options.vector_field or "vector"): "vector"}
        found |= {row.key("space_id"): "space_id"}
    return {key: role for key, role in found.items() if key is not None}


def to_document(row: Row, options: ReadOptions) -> Found | Rejected:
    id_ = None
    try:
        if row.key(*options.id_names) and (given := row.id(*options.id_names)).strip():
            id_ = given
        if row.fault:
            # After a stray separator, every cell but the first may be in the wrong column.
            if isinstance(row.raw, list) and row.key(*options.id_names) != next(
                iter(row.fields), 0
            ):
                id_ = None
            raise row.error(row.fault)
        if options.id_field and id_ is None:
            raise row.error(f"no value for {options.id_field!r}.")
        return _found(row, id_, options)
    except InvalidInputError as error:
        reason = error.rejected.reason if isinstance(error, ReadError) else str(error)
    except (RecursionError, UnicodeError, OverflowError) as error:
        reason = f"this cannot be stored: {error}."
    return Rejected(row.file, row.line, row.fault or reason, id_, contents(row))


def contents(row: Row) -> Any:
    """The row in a form that any JSON library will write, whatever was wrong with it."""
    held = row.fields if row.raw is None else row.raw
    try:
        text = json.dumps(held, ensure_ascii=False, default=str).encode(errors="replace")
        return json.loads(text, parse_constant=str, parse_int=_short_integer)
    except RecursionError:
        return None


def _short_integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits


def _found(row: Row, id_: str | None, options: ReadOptions) -> Found:
    used = roles(row, options)
    keys = {role: key for key, role in used.items()}
    texts = list(map(row.text, _text_keys(row, options)))
    if not texts and "vector" not in keys:
        if not _has(row, options.text_names):
            raise row.lacks(*options.text_names)
        if "title" not in keys:
            raise row.error("the text is empty, and there is no title.")
    if options.vector_field and "vector" not in keys:
        raise row.error(f"no value for {options.vector_field!r}.")
    document = Document(
        id=id_,
        text="\n\n".join(filter(None, texts)),
        title=row.text(keys["title"]) if "title" in keys else None,
        metadata=_metadata(row, used, options),
        vector=_vector(row, keys["vector"]) if "vector" in keys else None,
    )
    # What a collection would refuse must fail here, by itself, and not later with its whole batch.
    entry = Entry.of(document, 0 if document.vector is None else len(document.vector))
    space_id = row.text(keys["space_id"]) if "space_id" in keys else None
    return Found(replace(document, id=entry.id), row.file, row.line, space_id)


def _text_keys(row: Row, options: ReadOptions) -> list[str]:
    keys = [row.key(name) for name in options.text_fields] or [row.key(*options.text_names)]
    return [key for key in keys if key is not None]


def _has(row: Row, names: tuple[str, ...]) -> bool:
    return not set(map(folded, names)).isdisjoint(map(folded, row.fields))


def _metadata(row: Row, used: dict[str, str], options: ReadOptions) -> dict[str, Any]:
    """Every field with no other role, and those inside `metadata`."""
    roles_ = (*options.id_names, *options.title_names, *options.text_names, "metadata")
    metadata = {
        key: value
        for key, value in row.fields.items()
        if key not in used and (value is not None or folded(key) not in map(folded, roles_))
    }
    key = row.key("metadata")
    if key in metadata and isinstance(nested := _decoded(metadata[key]), dict):
        del metadata[key]
        return nested | metadata
    return metadata


def _vector(row: Row, key: str) -> list[float]:
    vector = _decoded(row.fields[key])
    if not isinstance(vector, list) or not vector or not set(map(type, vector)) <= {int, float}:
        raise row.error(f"{key!r} must be a list of numbers.")
    return vector


def _decoded(value: Any) -> Any:
    """A table's cell holds a list or an object as JSON text."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value
