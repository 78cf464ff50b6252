"""The columns that Hive, Spark and Arrow write into a file's path, as in `lang=en/year=2024/`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from galvan.data.readers.files import File
from galvan.data.readers.options import folded
from galvan.data.readers.quoting import printable, quote, type_flag
from galvan.data.readers.rows import Row

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]{0,17})\.(0|[0-9]*[1-9])")


def with_partitions(file: File, rows: Iterable[Row]) -> Iterator[Row]:
    """Add the path's columns to each row. A column that the file itself holds comes first."""
    partitions = None
    for row in rows:
        if partitions is None and not row.fault:  # The reader now knows the file's own columns.
            partitions = _partition_fields(file, set(map(folded, file.columns or row.fields)))
            if file.columns:
                file.columns += partitions
        if row.fault or not partitions:
            yield row
            continue
        own_names = set(map(folded, row.fields))
        added = {name: value for name, value in partitions.items() if folded(name) not in own_names}
        yield replace(row, fields=row.fields | added, id_fields=row.id_fields or row.fields)


def _partition_fields(file: File, stored_names: set[str]) -> dict[str, Any]:
    options = file.options
    kept_as_text = (
        *options.field_types,
        *options.id_names,
        *options.text_names,
        *options.title_names,
    )
    fields: dict[str, Any] = {}
    for folder in PurePath(file.name).parent.parts:
        escaped_name, equals, escaped_value = folder.partition("=")
        name = unquote(escaped_name)
        text = unquote(escaped_value)
        if not name or not equals or folded(name) in stored_names:
            continue
        if folded(name) in options.id_names and not options.id_field:
            message = (
                f"the folder {quote(folder)} is not read, since all of its rows would have one id. "
                f"If it holds one row, give --id-field {printable(name)}."
            )
            file.note(name, None, message)
        elif text == _NULL:
            fields[name] = None
        elif folded(name) in map(folded, kept_as_text):
            fields[name] = text
        else:
            fields[name] = _typed(file, name, text)
    return fields


def _typed(file: File, name: str, text: str) -> Any:
    """Each file is read alone, so `month=01` must get the type that `month=10` gets."""
    if _INTEGER.fullmatch(text):
        if len(text) > len("01") and text.startswith("0"):
            message = (
                f"{quote(text)} in {quote(name)} is read as {int(text)}. To keep its zeros, give "
                f"{type_flag(name, 'text')}."
            )
            file.note(name, None, message)
        return int(text)
    if _FRACTION.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)
