"""Parquet. A row's number stands for its line."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.formats.arrow_values import as_json, python_rows
from galvan.data.readers.limits import (
    FREE_EXPANSION_BYTES,
    MAX_ROW_CHARACTERS,
    MAX_ROW_VALUES,
    MB,
    ROW_TOO_LARGE,
    measure,
)
from galvan.data.readers.rows import Row
from galvan.data.readers.signatures import refusal_of_file
from galvan_core.support.extras import require

_MARK = b"PAR1"
_ENCRYPTED_MARK = b"PARE"
_BATCH_ROWS = 256
_CATEGORICAL_BATCH_ROWS = 65_536
_BATCH_BYTES = 64 * MB
_BYTES_PER_VALUE = 8
_FRACTION = re.compile(r"\.\d+")


def read(file: File) -> Iterator[Row]:
    require("parquet", "Reading Parquet")
    file.make_rereadable()
    _check_marks(file)
    with file.parsing("Parquet"), _open(file) as table:
        file.check_columns([column.path for column in table.schema])
        _check_declared_size(file, table)
        size = file.path.stat().st_size
        # Any number of rows can share a dictionary's text, so each use counts as expansion.
        expansion = Expansion(file)
        rows = zip(_stored_rows(file, table), _wide_timestamps(file, table), strict=False)
        for row_number, (stored_fields, timestamps) in enumerate(rows, 1):
            file.position = size * row_number // table.metadata.num_rows
            if stored_fields is None or timestamps is None:
                yield Row(
                    file.name,
                    row_number,
                    {},
                    "a date or a duration is out of range. Years go from 1 to 9999.",
                )
                continue
            stored_fields.pop("__index_level_0__", None)  # These are the row labels of pandas.
            fields = as_json(stored_fields)
            characters, values = measure(fields)
            expansion.add(characters + values)
            if characters > MAX_ROW_CHARACTERS or values > MAX_ROW_VALUES:
                yield Row(file.name, row_number, {}, ROW_TOO_LARGE)
            elif mended := _unwrapped(fields, as_json(timestamps)):
                yield Row(file.name, row_number, fields | mended, id_fields=fields)
            else:
                yield Row(file.name, row_number, fields)


def _check_marks(file: File) -> None:
    """Arrow has one message for a file that is cut off and for a file of another type."""
    with file.parsing("Parquet"), file.path.open("rb") as stream:
        first = stream.read(len(_MARK))
        stream.seek(-len(first), os.SEEK_END)
        last = stream.read()
    if last == _ENCRYPTED_MARK:
        raise file.error("the Parquet file is encrypted. Save a copy that is not.")
    if last != _MARK and first == _MARK:
        raise file.error("cannot be read as Parquet: it is cut off. Get a new copy.")
    if last != _MARK:
        raise refusal_of_file(file, "Parquet")


@contextmanager
def _open(file: File, **options: Any) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with (
        file.path.open("rb") as stream,
        # The buffer keeps a huge row group from being loaded whole.
        pq.ParquetFile(stream, buffer_size=MB, pre_buffer=False, **options) as table,
    ):
        yield table


def _stored_rows(file: File, table: Any) -> Iterator[dict[str, Any] | None]:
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
            if fields is None or more_fields is None:
                yield None
            else:
                yield dict.fromkeys(names) | fields | more_fields


def _wide_timestamps(file: File, table: Any) -> Iterator[dict[str, Any] | None]:
    """Yield each row's INT96 timestamps, which Spark and Hive write, to the microsecond.

    Arrow reads them as nanoseconds, and so a date outside the years 1677 to 2262 wraps around.
    """
    paths = [column.path for column in table.schema if column.physical_type == "INT96"]
    if not paths:
        yield from repeat({})
    # A nested column's path starts with the name of its field.
    outer_names = {path.partition(".")[0] for path in paths}.union(paths)
    names = [name for name in table.schema_arrow.names if name in outer_names]
    with _open(file, coerce_int96_timestamp_unit="us") as second:
        yield from _decoded_rows(second, names)


def _unwrapped(fields: dict[str, Any], timestamps: dict[str, Any]) -> dict[str, Any]:
    """Return the timestamps that differ from the fields by more than a fraction of a second."""
    return {
        name: value
        for name, value in timestamps.items()
        if _FRACTION.sub("", str(value)) != _FRACTION.sub("", str(fields.get(name)))
    }


def _decoded_rows(
    table: Any, columns: list[str] | None = None, batch_rows: int | None = None
) -> Iterator[dict[str, Any] | None]:
    for group in range(table.num_row_groups):
        count = _safe_row_count(table.metadata.row_group(group))
        for batch in table.iter_batches(batch_rows or count, [group], columns, use_threads=False):
            for start in range(0, batch.num_rows, count):
                yield from python_rows(batch.slice(start, count))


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
