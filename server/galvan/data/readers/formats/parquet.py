"""Parquet. A row's number stands for its line."""

import base64
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.limits import (
    FREE_EXPANSION_BYTES,
    MAX_ROW_CHARACTERS,
    MAX_ROW_VALUES,
    MB,
    ROW_TOO_LARGE,
    measure,
)
from galvan.data.readers.rows import Row
from galvan_core.support.extras import require

_BATCH_ROWS = 256
_CATEGORICAL_BATCH_ROWS = 65_536
_BATCH_BYTES = 64 * MB
_BYTES_PER_VALUE = 8


def read(file: File) -> Iterator[Row]:
    require("parquet", "Reading Parquet")
    file.make_rereadable()
    with file.parsing("Parquet"), _open(file) as table:
        file.check_columns([column.path for column in table.schema])
        _check_declared_size(file, table)
        size = file.path.stat().st_size
        # Any number of rows can share a dictionary's text, so each use counts as expansion.
        expansion = Expansion(file)
        for row_number, stored_fields in enumerate(_stored_rows(file, table), 1):
            file.position = size * row_number // table.metadata.num_rows
            stored_fields.pop("__index_level_0__", None)  # These are the row labels of pandas.
            fields = _as_json(stored_fields)
            characters, values = measure(fields)
            expansion.add(characters + values)
            if characters > MAX_ROW_CHARACTERS or values > MAX_ROW_VALUES:
                yield Row(file.name, row_number, {}, ROW_TOO_LARGE)
            else:
                yield Row(file.name, row_number, fields)


@contextmanager
def _open(file: File, **options: Any) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with (
        file.path.open("rb") as stream,
        # The buffer keeps a huge row group from being loaded whole.
        pq.ParquetFile(stream, buffer_size=MB, pre_buffer=False, **options) as table,
    ):
        yield table


def _stored_rows(file: File, table: Any) -> Iterator[dict[str, Any]]:
    names = table.schema_arrow.names
    categorical = [field.name for field in table.schema_arrow if "dictionary<" in str(field.type)]
    if not categorical:
        yield from _decoded_rows(table)
        return
    # Arrow copies a categorical column's whole dictionary into each batch, so those columns are
    # read in large batches. One reader has only one batch size.
    with _open(file, metadata=table.metadata) as second:
        plain_rows = _decoded_rows(table, sorted(set(names) - set(categorical)))
        categorical_rows = _decoded_rows(second, categorical, _CATEGORICAL_BATCH_ROWS)
        for fields, more_fields in zip(plain_rows, categorical_rows, strict=True):
            yield dict.fromkeys(names) | fields | more_fields


def _decoded_rows(
    table: Any, columns: list[str] | None = None, batch_rows: int | None = None
) -> Iterator[dict[str, Any]]:
    for group in range(table.num_row_groups):
        count = _safe_row_count(table.metadata.row_group(group))
        for batch in table.iter_batches(batch_rows or count, [group], columns, use_threads=False):
            for start in range(0, batch.num_rows, count):
                yield from batch.slice(start, count).to_pylist()


def _safe_row_count(group: Any) -> int:
    """Return how many rows are safe to decode at once. One text may be most of its column."""
    row_bytes = 1
    for chunk in map(group.column, range(group.num_columns)):
        row_bytes += 64 * chunk.num_values // max(group.num_rows, 1)  # A Python object's size.
        if chunk.physical_type.endswith("BYTE_ARRAY"):
            row_bytes += chunk.total_uncompressed_size
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))


def _check_declared_size(file: File, table: Any) -> None:
    """A few bytes can stand for a run of a billion values, so those are counted before any row."""
    expansion = Expansion(file)
    for group in range(table.num_row_groups):
        # Asked for a column's damaged metadata, pyarrow ends the process. This raises an error
        # for the same damage, and reads no row.
        next(table.reader.iter_batches(0, [group]), None)
        chunks = table.metadata.row_group(group)
        for index, column in enumerate(table.schema):
            chunk = chunks.column(index)
            value_bytes = max(_BYTES_PER_VALUE, column.length)
            expansion.add(max(chunk.total_uncompressed_size, value_bytes * chunk.num_values))
            if column.max_repetition_level and _is_small_dictionary_of_texts(chunk):
                expansion.add(_listed_text_bytes(file, table, group, column.path))


def _is_small_dictionary_of_texts(chunk: Any) -> bool:
    return (
        chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and not any(encoding.startswith("DELTA") for encoding in chunk.encodings)
        and chunk.total_uncompressed_size <= FREE_EXPANSION_BYTES
    )


def _listed_text_bytes(file: File, table: Any, group: int, path: str) -> int:
    """Measure a column of lists without copying its texts. One row could repeat a text for ever."""
    with _open(file, metadata=table.metadata, read_dictionary=[path]) as encoded:
        batches = encoded.iter_batches(row_groups=[group], columns=[path], use_threads=False)
        return sum(_dictionary_bytes(array) for batch in batches for array in batch.columns)


def _dictionary_bytes(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_dictionary_bytes, array.flatten()))
    return _dictionary_bytes(array.values) if pa.types.is_nested(array.type) else 0


def _as_json(value: Any) -> Any:
    """Return the nearest value that JSON can hold."""
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, dict):
        return {str(key): _as_json(member) for key, member in value.items()}
    if isinstance(value, list):
        if value and isinstance(value[0], tuple):  # Arrow gives a map as a list of pairs.
            return _as_json(dict(value))
        return list(map(_as_json, value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, bytes):  # Some writers store text without marking it as text.
        try:
            return value.decode()
        except UnicodeError:
            return f"base64:{base64.b64encode(value).decode()}"
    return str(value)
