"""Turns rows into documents."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar

from galvan.data.documents import Document, Entry
from galvan.data.readers.files import File
from galvan.data.readers.json_values import has_too_many_values
from galvan.data.readers.limits import MB, ROW_TOO_LARGE, measure
from galvan.data.readers.options import ReadOptions, folded
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import ReadError, Rejected, Row
from galvan.data.readers.seen import SeenIds
from galvan_core.support.errors import InvalidInputError

_SAMPLE_ROWS = 1000
_SAMPLE_BYTES = 128 * MB
_BYTES_PER_VALUE = 64
_MAX_INT64_DIGITS = 18


@dataclass(frozen=True)
class Found:
    document: Document
    """It always has an id: the row's own, or the one that a collection would derive."""
    file: str
    line: int | None
    space_id: str | None = None
    """The space of the document's vector, if the row names it."""
    entry: ClassVar[Entry | None] = None
    """The reader sets this on each instance, so that the document need not be checked again.

    It is not a field, because `dataclasses.asdict` must give only values that JSON can hold.
    """


def with_fields_checked(file: File, rows: Iterator[Row]) -> Iterator[Row]:
    """Fail once for the file, and not for every row, if the first rows all lack a needed field."""
    missing = _needed_fields(file.options)
    sample = []
    columns: dict[str, None] = {}
    sample_size = 0
    for row in rows:
        sample.append(row)
        row_columns = file.columns or row.fields
        columns |= dict.fromkeys(row_columns)
        present = {folded(column) for column in row_columns}
        for names in list(missing):
            if any(folded(name) in present for name in names):
                del missing[names]
        if not missing or file.columns:
            break
        characters, values = measure([row.raw, list(row.fields), row.fields])
        sample_size += characters + _BYTES_PER_VALUE * values
        if len(sample) == _SAMPLE_ROWS or sample_size > _SAMPLE_BYTES:
            break
    if missing and columns:
        names, flag = next(iter(missing.items()))
        raise file.missing_column(names, flag, list(columns))
    return chain(sample, rows)


def _needed_fields(options: ReadOptions) -> dict[tuple[str, ...], str]:
    """Map the possible names of each needed field to the flag that chooses it."""
    needed = {options.content_names: "--text-field"}
    for text_field in options.text_fields:
        needed[(text_field,)] = "--text-field"
    if options.id_field:
        needed[(options.id_field,)] = "--id-field"
    if options.title_field:
        needed[(options.title_field,)] = "--title-field"
    if options.vector_field:
        needed[(options.vector_field,)] = "--vector-field"
    return needed


def field_roles(row: Row, options: ReadOptions) -> dict[str, str]:
    """Map each field that is not metadata to what it is used for."""
    roles = {row.key(*options.id_names): "id", row.key(*options.title_names): "title"}
    # A later role replaces an earlier one, so a title that is named as text is not repeated.
    for text_key in _text_keys(row, options):
        roles[text_key] = "text"
    if options.vector_field or (row.key("vector") and row.key("space_id")):
        roles[row.key(options.vector_field or "vector")] = "vector"
        roles[row.key("space_id")] = "space_id"
    return {key: role for key, role in roles.items() if key is not None}


def to_document(row: Row, options: ReadOptions) -> Found | Rejected:
    id_ = None
    try:
        id_ = _given_id(row, options)
        if row.fault:
            raise row.error(row.fault)
        if options.id_field and id_ is None:
            raise row.error(f"no value for {quote(options.id_field)}.")
        return _checked_document(row, id_ or _id_from_id_fields(row, options), options)
    except ReadError as error:
        reason = error.rejected.reason
    except InvalidInputError as error:
        reason = str(error)
    except (RecursionError, UnicodeError, OverflowError) as error:
        reason = f"this cannot be stored: {error}."
    return Rejected(row.file, row.line, row.fault or reason, id_, json_safe_contents(row))


def _given_id(row: Row, options: ReadOptions) -> str | None:
    key = row.key(*options.id_names)
    if not key:
        return None
    # After a stray delimiter, every cell but the first may be in the wrong column.
    has_shifted_cells = row.fault and isinstance(row.raw, list)
    if has_shifted_cells and key != next(iter(row.fields)):
        return None
    id_ = row.id(*options.id_names)
    return id_ if id_.strip() else None


def _id_from_id_fields(row: Row, options: ReadOptions) -> str | None:
    """Return None if the row has none, or if they alone would not make a document."""
    if row.id_fields is None:
        return None
    try:
        return _checked_document(replace(row, fields=row.id_fields), None, options).document.id
    except InvalidInputError:
        return None


def with_own_id(found: Found, row: Row, options: ReadOptions, seen: SeenIds) -> Found:
    """Keep apart rows that have the same `id_fields`, but differ in a partition or a merged cell.

    The first keeps its id. Each later one derives its id from all of its fields.
    """
    if row.id_fields is None or row.key(*options.id_names):
        return found
    if _shape(row.id_fields) == _shape(row.fields):  # Only the types differ.
        return found
    whole = to_document(replace(row, id_fields=None), options)
    if isinstance(whole, Rejected):
        return found
    # The prefix keeps this entry from saving a document of that id from being pruned.
    is_new = seen.add(f"\0{options.id_prefix}{whole.document.id}")
    return whole if is_new and f"{options.id_prefix}{found.document.id}" in seen else found


def _shape(fields: dict[str, Any]) -> dict[str, bool]:
    return {key: value is None for key, value in fields.items()}


def json_safe_contents(row: Row) -> Any:
    """Return the row in a form that any JSON library will write, whatever was wrong with it."""
    contents = row.fields if row.raw is None else row.raw
    try:
        text = json.dumps(contents, ensure_ascii=False, default=str).encode(errors="replace")
        return json.loads(text, parse_constant=str, parse_int=_integer_if_short)
    except RecursionError:
        return None


def _integer_if_short(digits: str) -> int | str:
    return int(digits) if len(digits) <= _MAX_INT64_DIGITS else digits


def _checked_document(row: Row, id_: str | None, options: ReadOptions) -> Found:
    roles = field_roles(row, options)
    keys = {role: key for key, role in roles.items()}
    texts = [row.text(key) for key in _text_keys(row, options)]
    if not texts and "vector" not in keys:
        if not _has_field(row, options.text_names):
            raise row.lacks(*options.text_names)
        if "title" not in keys:
            raise row.error("the text is empty, and there is no title.")
    if options.vector_field and "vector" not in keys:
        raise row.error(f"no value for {quote(options.vector_field)}.")
    document = Document(
        id=id_,
        text="\n\n".join(text for text in texts if text),
        title=row.text(keys["title"]) if "title" in keys else None,
        metadata=_metadata(row, roles, options),
        vector=_vector(row, keys["vector"]) if "vector" in keys else None,
        outline=row.outline,
    )
    # A row that any collection would refuse fails here alone, and not later with its batch.
    dimensions = 0 if document.vector is None else len(document.vector)
    entry = Entry.of(document, dimensions)
    space_id = row.text(keys["space_id"]) if "space_id" in keys else None
    found = Found(replace(document, id=entry.id), row.file, row.line, space_id)
    object.__setattr__(found, "entry", entry)
    return found


def _text_keys(row: Row, options: ReadOptions) -> list[str]:
    if options.text_fields:
        keys = [row.key(name) for name in options.text_fields]
    else:
        keys = [row.key(*options.text_names)]
    return [key for key in keys if key is not None]


def _has_field(row: Row, names: tuple[str, ...]) -> bool:
    """Unlike `Row.key`, this counts a field that has no value."""
    present = {folded(key) for key in row.fields}
    return any(folded(name) in present for name in names)


def _metadata(row: Row, roles: dict[str, str], options: ReadOptions) -> dict[str, Any]:
    """Return every field that has no other role, and the fields inside `metadata`."""
    reserved_names = (*options.id_names, *options.title_names, *options.text_names, "metadata")
    metadata = {}
    for key, value in row.fields.items():
        is_empty_reserved = value is None and folded(key) in map(folded, reserved_names)
        if key not in roles and not is_empty_reserved:
            metadata[key] = value
    nested_key = row.key("metadata")
    if nested_key in metadata:
        nested = _parse_if_json(metadata[nested_key])
        if isinstance(nested, dict):
            del metadata[nested_key]
            return nested | metadata
    return metadata


def _vector(row: Row, key: str) -> list[float]:
    vector = _parse_if_json(row.fields[key])
    if not isinstance(vector, list) or not vector or not set(map(type, vector)) <= {int, float}:
        raise row.error(f"{quote(key)} must be a list of numbers.")
    return vector


def _parse_if_json(value: Any) -> Any:
    """A table's cell holds a list or an object as JSON text."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("[", "{")) and has_too_many_values(value):
        raise InvalidInputError(ROW_TOO_LARGE)
    try:
        return json.loads(value)
    except ValueError:
        return value
