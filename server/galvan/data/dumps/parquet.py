"""A dump as Parquet. Metadata has no fixed columns, so it is kept as JSON text."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from galvan.data.dumps.rows import JSON_FIELDS, DumpRow
from galvan.data.readers.dump_rows import MARK
from galvan.data.readers.files import Expansion, File
from galvan.data.readers.limits import MB
from galvan_core.support.batching import batched
from galvan_core.support.extras import require

_GROUP_ROWS = 8192
_GROUP_BYTES = 16 * MB
_BATCH_ROWS = 256


def write(path: Path, rows: Iterable[DumpRow]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = _schema()
    # With a dictionary, repeated texts could expand past the limit that reading sets.
    options = {"compression": "snappy", "use_dictionary": False, "write_page_checksum": True}
    with pq.ParquetWriter(path, schema, **options) as writer:
        for group in batched(rows, _GROUP_ROWS, weight=_size, max_weight=_GROUP_BYTES):
            writer.write_table(pa.Table.from_pylist(group, schema))


def is_dump(file: File) -> bool:
    with _open(file) as table:
        return MARK in table.schema_arrow.names


def count(file: File) -> int:
    with _open(file) as table:
        return int(table.metadata.num_rows)


def read(file: File) -> Iterator[tuple[int, DumpRow | None]]:
    """Yield each row after its number. A row with a cell that is not valid JSON is None."""
    size = file.path.stat().st_size
    expansion = Expansion(file)
    number = 0
    with _open(file) as table:
        # Reading one row group at a time bounds the memory, however large the documents are.
        for group in range(table.num_row_groups):
            for batch in table.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                expansion.add(batch.nbytes)
                for row in _rows(batch):
                    number += 1
                    file.position = size * number // table.metadata.num_rows
                    yield number, _with_json_parsed(row)


def _schema() -> Any:
    import pyarrow as pa

    passage = pa.struct({"start": pa.int64(), "end": pa.int64(), "vector": pa.list_(pa.float32())})
    column_types = {
        MARK: pa.int64(),
        "collection": pa.string(),
        "id": pa.string(),
        "title": pa.string(),
        "text": pa.string(),
        "metadata": pa.string(),
        "passages": pa.list_(passage),
        "outline": pa.string(),
        "source": pa.string(),
        "patched_keys": pa.string(),
        "patches_complete": pa.bool_(),
        "digest": pa.string(),
    }
    return pa.schema(column_types)


def _size(row: DumpRow) -> int:
    text_size = sum(len(value) for value in row.values() if isinstance(value, str | bytes))
    return text_size + sum(passage["vector"].nbytes for passage in row.get("passages", ()))


@contextmanager
def _open(file: File) -> Iterator[Any]:
    require("parquet", "Reading Parquet")
    import pyarrow.parquet as pq

    with (
        file.parsing("Parquet"),
        file.path.open("rb") as stream,
        pq.ParquetFile(
            stream, buffer_size=MB, pre_buffer=False, page_checksum_verification=True
        ) as table,
    ):
        yield table


def _rows(batch: Any) -> Iterator[DumpRow]:
    """The vectors stay in NumPy, because a Python float for each number would be slow."""
    lists = batch["passages"]
    flat = lists.flatten()
    vector_lists = flat.field("vector")
    numbers = vector_lists.flatten().to_numpy(zero_copy_only=False)
    vectors = np.split(numbers, np.cumsum(_lengths(vector_lists))[:-1])
    starts = flat.field("start").to_pylist()
    columns = zip(starts, flat.field("end").to_pylist(), vectors, strict=False)
    passages = ({"start": start, "end": end, "vector": vector} for start, end, vector in columns)
    rows = batch.drop_columns("passages").to_pylist()
    for row, length in zip(rows, _lengths(lists), strict=True):
        yield row | {"passages": list(islice(passages, length))}


def _lengths(lists: Any) -> list[int]:
    lengths: list[int] = lists.value_lengths().fill_null(0).to_pylist()
    return lengths


def _with_json_parsed(row: DumpRow) -> DumpRow | None:
    try:
        return row | {name: orjson.loads(row[name]) for name in JSON_FIELDS if row.get(name)}
    except orjson.JSONDecodeError:
        return None
