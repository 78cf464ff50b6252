"""Converts the fields of rows to their types, and notes the fields whose type may be a mistake."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from galvan.data.readers.dates import ISO_DATE, NAME_OF_A_DATE
from galvan.data.readers.files import File
from galvan.data.readers.inference import possible_values
from galvan.data.readers.options import FieldType, folded
from galvan.data.readers.quoting import quote, type_flag
from galvan.data.readers.rows import Row
from galvan.data.readers.values import convert

_SPREADSHEET_DAYS = range(20_000, 60_000)  # These are the years 1954 to 2064.
_MAX_WATCHED_FIELDS = 10_000


def convert_row(row: Row, types: dict[str, FieldType]) -> Row:
    """Return the row with its values converted, or with a fault. `types` has folded names."""
    if row.fault:
        return row
    fields = dict(row.fields)
    for key, value in row.fields.items():
        if field_type := types.get(folded(key)):
            try:
                fields[key] = convert(value, field_type)
            except (ValueError, RecursionError):
                fault = f"{quote(value)} in {quote(key)} is not a {field_type}."
                return replace(row, fault=fault)
    return replace(row, fields=fields)


def with_given_types(file: File, rows: Iterable[Row]) -> Iterator[Row]:
    """Apply --field-type to the rows of any format, and note the types that are doubtful."""
    options = file.options
    given_types = {folded(name): field_type for name, field_type in options.field_types.items()}
    unseen_names = set(given_types)
    role_names = (*options.id_names, *options.text_names, *options.title_names, "space_id")
    not_metadata = set(map(folded, role_names))
    starts_as_text: dict[str, bool] = {}
    is_empty = True
    for original in rows:
        row = _convert_with_id_fields(original, given_types) if given_types else original
        for key, value in (_nested_metadata(row) | row.fields).items():
            if unseen_names:
                unseen_names.discard(folded(key))
            is_comparable = type(value) in (str, int, float) and value != ""
            if not is_comparable or len(starts_as_text) > _MAX_WATCHED_FIELDS:
                continue
            is_text = isinstance(value, str)
            if key not in starts_as_text:
                starts_as_text[key] = is_text
                if folded(key) not in not_metadata and folded(key) not in given_types:
                    _note_doubtful_type(file, row, key, value)
            elif key in file.types:
                continue  # Inference has noted the cells that stay text.
            elif is_text != starts_as_text[key] and folded(key) not in not_metadata:
                message = (
                    f"{quote(key)} holds both numbers and text, which filters keep apart. Give "
                    f"{type_flag(key, 'number')} or {type_flag(key, 'text')}."
                )
                file.note(key, row.line, message)
        is_empty = False
        yield row
    if is_empty:
        file.note("empty", None, "the file holds no rows.")
    for name in sorted(unseen_names):
        file.note(name, None, f"--field-type names {quote(name)}, which no row has.")


def _nested_metadata(row: Row) -> dict[str, Any]:
    metadata = row.fields.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _convert_with_id_fields(row: Row, types: dict[str, FieldType]) -> Row:
    if row.id_fields is not None:
        for_id = _convert_with_metadata(replace(row, fields=row.id_fields), types)
        row = replace(row, id_fields=for_id.fields)
    return _convert_with_metadata(row, types)


def _convert_with_metadata(row: Row, types: dict[str, FieldType]) -> Row:
    row = convert_row(row, types)
    metadata = _nested_metadata(row)
    if not metadata:
        return row
    converted = convert_row(replace(row, fields=metadata), types)
    return replace(row, fields=row.fields | {"metadata": converted.fields}, fault=converted.fault)


def _note_doubtful_type(file: File, row: Row, key: str, value: str | float) -> None:
    """A value keeps the type that its file states, even if filters then cannot compare it."""
    if not isinstance(value, str):
        if NAME_OF_A_DATE.search(key) and _SPREADSHEET_DAYS.start <= value < _SPREADSHEET_DAYS.stop:
            message = (
                f"{quote(key)} is read as numbers. If {value} is a spreadsheet's count of days, "
                "format the column as dates and save it again."
            )
            file.note(key, row.line, message)
        return
    if key in file.types or ISO_DATE.fullmatch(value):
        return
    # Of the types that give the same value, only the simplest is offered.
    simplest_types: dict[Any, FieldType] = {}
    for field_type, converted in possible_values(value.strip()).items():
        simplest_types.setdefault(converted, field_type)
    if simplest_types:
        choices = " or ".join(type_flag(key, field_type) for field_type in simplest_types.values())
        message = (
            f"{quote(key)} is read as text, as {quote(value)} is written. To convert it, give "
            f"{choices}."
        )
        file.note(key, row.line, message)
