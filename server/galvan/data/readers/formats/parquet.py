"""Parquet. A row's number stands for its line."""

import base64
import math
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row
from galvan_core.support.extras import require

_BATCH_ROWS = 256


def read(file: File) -> Iterator[Row]:
    require("parquet", "Reading Parquet")
    import pyarrow.parquet as pq

    file.make_rereadable()
    with (
        file.parsing("Parquet"),
        file.path.open("rb") as stream,
        # The buffer keeps a huge row group from being loaded whole.
        pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as table,
    ):
        size = file.path.stat().st_size
        row_number = 0
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            for fields in batch.to_pylist():
                row_number += 1
                file.position = size * row_number // table.metadata.num_rows
                fields.pop("__index_level_0__", None)  # These are the row labels of pandas.
                yield Row(file.name, row_number, _as_json(fields))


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
