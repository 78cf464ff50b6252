"""Parquet files. A row's number stands for its line."""

import base64
import math
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row
from galvan_core.support.extras import require

_BATCH = 256


def parquet_rows(file: File) -> Iterator[Row]:
    require("parquet", "Reading Parquet")
    import pyarrow.parquet as pq

    file.keep()
    with (
        file.parsing("Parquet"),
        file.path.open("rb") as stream,
        # Buffered, so that a huge row group is not loaded whole.
        pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as table,
    ):
        size, number = file.path.stat().st_size, 0
        for batch in table.iter_batches(_BATCH, use_threads=False):
            for fields in batch.to_pylist():
                number += 1
                file.position = size * number // table.metadata.num_rows
                fields.pop("__index_level_0__", None)  # the row labels that pandas adds
                yield Row(file.name, number, _plain(fields))


def _plain(value: Any) -> Any:
    """The nearest JSON value."""
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(one) for key, one in value.items()}
    if isinstance(value, list):
        is_map = bool(value) and isinstance(value[0], tuple)
        return _plain(dict(value)) if is_map else list(map(_plain, value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, bytes):  # some writers store text without saying so
        try:
            return value.decode()
        except UnicodeError:
            return f"base64:{base64.b64encode(value).decode()}"
    return str(value)
