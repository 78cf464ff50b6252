"""Reads and counts a field's values, for sorting, grouping and facets.

The values are booleans, numbers, texts and dates, in that order, including those in a list. Null,
an object and an empty list are no value.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from sqlite3 import Connection, DatabaseError
from typing import Any

import numpy as np
import orjson

from galvan.data import fields, keys
from galvan.data.keys import Key
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search import filters
from galvan.search.stores.sqlite import field_index
from galvan.search.stores.sqlite.arrays import Mask, Rows
from galvan.search.stores.sqlite.masks import FilterEvaluator
from galvan.search.stores.sqlite.reads import select
from galvan_core.support.batching import batched
from galvan_core.support.errors import InvalidInputError

FEW_DOCUMENTS = 1000  # This many are looked up one by one as quickly as a whole field is read.
RANGES = tuple(map(keys.kind_range, (keys.BOOLEAN, keys.NUMBER, keys.TEXT, keys.DATE)))
"""The keys that stand for values. A date counts as its instant, as it does in a filter."""

_BYTES_PER_KEY = 100  # Beside the key's own bytes.
_BYTES_PER_LOOKUP = 32  # A row as a number, as JSON, and as SQLite's copy of that.
_KEYS_BETWEEN_CHECKS = 4096
_KINDS = ", ".join(f"x'{kind.hex()}'" for kind, _ in RANGES)
# CROSS JOIN makes SQLite start from the documents, and not from the whole field.
_OF_DOCUMENTS = (
    "FROM json_each(?) AS wanted CROSS JOIN fields INDEXED BY fields_by_document "
    "WHERE document = wanted.value AND fields.path = ? "
    f"AND substr(fields.key, 1, 1) IN ({_KINDS})"
)


def indexed_path(db: Connection, field: str) -> int:
    """Return a field's path, or refuse a field that the index holds only a part of."""
    for parent, low, high in fields.missing_position_markers(field):
        if field_index.has_range(db, fields.path_id(parent), low, high):
            raise InvalidInputError(
                f"Documents cannot be sorted, counted or grouped by {field!r}, because it is a "
                "position from 32 on, or one in a list that lies inside two other lists."
            )
    return fields.path_id(field)


def keys_of_documents(db: Connection, field: str, rows: Iterable[int]) -> dict[int, list[Key]]:
    """Return the keys of each document's values, in order. A document with none is left out."""
    query = f"SELECT document, fields.key {_OF_DOCUMENTS}"
    found = defaultdict(list)
    with closing(db.execute(query, (_json(sorted(set(rows))), indexed_path(db, field)))) as cursor:
        for batch in batched(cursor, _KEYS_BETWEEN_CHECKS):
            stop_if_abandoned()
            current_caller().memory.reserve(sum(_BYTES_PER_KEY + len(key) for _, key in batch))
            for row, key in batch:
                found[row].append(key)
    return {row: sorted(own_keys) for row, own_keys in found.items()}


def sort_keys(db: Connection, path: int, rows: Rows, *, descending: bool) -> dict[int, Key]:
    """Return the key of each document's first value in this direction, if it has one."""
    first = "max" if descending else "min"
    query = f"SELECT document, {first}(fields.key) {_OF_DOCUMENTS} GROUP BY document"
    return dict(select(db, query, _json(rows), path))


def commonest(
    db: Connection, evaluator: FilterEvaluator, field: str, documents: Mask, limit: int
) -> list[tuple[Any, int]]:
    """Return the values that most of these documents have, with their counts. Ties go by value."""
    path = indexed_path(db, field)
    counts: dict[Key, int] = {}
    unsure = documents
    if np.count_nonzero(documents) > FEW_DOCUMENTS:
        counts, unsure = _count_in_columns(db, evaluator, path, documents, limit)
    # Whoever has a key that the columns could not count is among these documents. Any other key
    # is either counted already, or too rare to matter.
    counts = _count_by_document(db, path, unsure, limit) | counts
    best = sorted(counts, key=lambda key: (-counts[key], key))[:limit]
    return [(_value_of(db, field, key), counts[key]) for key in best]


def _count_in_columns(
    db: Connection, evaluator: FilterEvaluator, path: int, documents: Mask, limit: int
) -> tuple[dict[Key, int], Mask]:
    """Return the counts that columns can give, and the documents that may have other keys."""
    counts: dict[Key, int] = {}
    unsure = np.zeros_like(documents)
    for kind, beyond in RANGES:
        stop_if_abandoned()
        if field_index.has_range(db, path, kind, beyond):
            evaluator.add_column(path, kind)
            with evaluator.column(db, path, kind, len(documents), to_count=True) as column:
                if column is None:
                    return {}, documents
                counts |= column.commonest(documents, limit, unsure)
    return counts, unsure & documents


def _count_by_document(db: Connection, path: int, documents: Mask, limit: int) -> dict[Key, int]:
    query = (
        f"SELECT fields.key, count(*) {_OF_DOCUMENTS} "
        "GROUP BY fields.key ORDER BY count(*) DESC, fields.key LIMIT ?"
    )
    with current_caller().memory.borrowing(_BYTES_PER_LOOKUP * int(np.count_nonzero(documents))):
        return dict(select(db, query, _json(np.flatnonzero(documents)), path, limit))


def _value_of(db: Connection, field: str, key: Key) -> Any:
    """Read a value from a document that has it. A key holds only a part of a long text."""
    stop_if_abandoned()
    query = "SELECT document FROM fields WHERE path = ? AND key = ? LIMIT 1"
    for (row,) in select(db, query, fields.path_id(field), key):
        with field_index.document(db, row) as document:
            for whole_key, value in filters.values_at(document, field) if document else ():
                if keys.shortened(whole_key) == key:
                    current_caller().memory.reserve(_BYTES_PER_KEY + 5 * len(whole_key))
                    return value
    raise DatabaseError("its filter index does not match its documents")


def _json(rows: Sequence[int] | Rows) -> str:
    return orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY).decode()
