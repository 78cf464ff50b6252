"""Queries of a collection's file. A document's key is its row number."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import lru_cache, reduce
from itertools import accumulate, islice
from sqlite3 import Connection, DatabaseError
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import ValidationError

from galvan.data.documents import Entry
from galvan.data.fields import ValueKind
from galvan.search.filters import Condition
from galvan.search.settings import MAX_DIMENSIONS, CollectionSettings
from galvan.search.stores.sqlite.arrays import Rows

_PAGE_SIZE = 8192
MAX_PARAMETERS = 500


class Counts(NamedTuple):
    documents: int
    passages: int


def select(db: Connection, query: str, *parameters: Any) -> list[Any]:
    return db.execute(query, parameters).fetchall()


def select_in(db: Connection, query: str, values: Iterable[Any], *leading: Any) -> Iterator[Any]:
    """Run a query whose `IN ({})` holds any number of values, after the leading parameters."""
    all_values = list(values)
    for start in range(0, len(all_values), MAX_PARAMETERS):
        batch = all_values[start : start + MAX_PARAMETERS]
        placeholders = ",".join("?" * len(batch))
        yield from select(db, query.format(placeholders), *leading, *batch)


def file_metadata(db: Connection, key: str) -> Any:
    """Return the JSON value under a key, or None. Settings, cursors and jobs are kept this way."""
    results = select(db, "SELECT value FROM notes WHERE key = ?", key)
    return _parse_json(key, results[0][0]) if results else None


def file_metadata_with_prefix(db: Connection, prefix: str) -> dict[str, Any]:
    results = select(db, "SELECT key, value FROM notes WHERE key GLOB ?", f"{prefix}*")
    return {key: _parse_json(key, value) for key, value in results}


def settings(db: Connection) -> CollectionSettings:
    return _parse_settings(orjson.dumps(file_metadata(db, "settings")))


@lru_cache(64)  # Thousands of collections then share one object.
def _parse_settings(text: bytes) -> CollectionSettings:
    with suppress(ValidationError):
        parsed = CollectionSettings.model_validate(orjson.loads(text))
        if 1 <= parsed.dimensions <= MAX_DIMENSIONS:
            return parsed
    raise DatabaseError("its settings are not valid")


def _parse_json(key: str, text: Any) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        kind, _, _ = str(key).partition(":")
        raise DatabaseError(f"its record {kind!r} is not valid JSON") from error


def counts(db: Connection) -> Counts:
    query = "SELECT (SELECT count(*) FROM documents), (SELECT count(*) FROM passages)"
    return Counts(*select(db, query)[0])


def rows_of_ids(db: Connection, ids: Iterable[str]) -> list[int]:
    return [row for (row,) in select_in(db, "SELECT row FROM documents WHERE id IN ({})", set(ids))]


def existing_ids(db: Connection, ids: Iterable[str]) -> set[str]:
    return {id_ for (id_,) in select_in(db, "SELECT id FROM documents WHERE id IN ({})", set(ids))}


def last_document_row(db: Connection) -> int:
    return int(select(db, "SELECT ifnull(max(row), 0) FROM documents")[0][0])


def ids_by_row(db: Connection) -> dict[int, str]:
    return dict(select(db, "SELECT row, id FROM documents"))


def rows_and_ids_of_source(db: Connection, source: str) -> Iterator[tuple[int, str]]:
    query = "SELECT row, id FROM documents WHERE source = ? AND row > ? ORDER BY row LIMIT ?"
    page = select(db, query, source, 0, _PAGE_SIZE)
    while page:
        yield from page
        last_row = page[-1][0]
        page = select(db, query, source, last_row, _PAGE_SIZE)


def entries_to_embed(db: Connection, entries: Mapping[str, Entry]) -> list[Entry]:
    """Return the entries whose passages are not stored already."""
    digests = dict(select_in(db, "SELECT id, digest FROM documents WHERE id IN ({})", entries))
    return [entry for entry in entries.values() if digests.get(entry.id) != entry.digest]


def passage_documents(db: Connection) -> tuple[Rows, Rows]:
    """Return every passage's row, and the row of its document."""
    query = (
        "SELECT group_concat(row), group_concat(document), "
        "(SELECT ifnull(max(row), 0) FROM passages), (SELECT ifnull(max(row), 0) FROM documents) "
        "FROM passages INDEXED BY passages_by_document"
    )
    passages, documents, last_passage, last_document = select(db, query)[0]
    with suppress(ValueError):
        passage_rows = _parse_rows(passages)
        document_rows = _parse_rows(documents)
        if (
            len(passage_rows) == len(document_rows)
            and _are_rows(passage_rows, last_passage)
            and _are_rows(document_rows, last_document)
        ):
            return passage_rows, document_rows
    raise DatabaseError("its passages do not match its documents")


def _are_rows(rows: Rows, last_row: int) -> bool:
    return bool(rows.min(initial=1) >= 1 and rows.max(initial=0) <= last_row)


def matching_rows(db: Connection, condition: Condition) -> Rows:
    """Return the rows of the documents that meet a condition, perhaps with repeats."""
    path = condition.path
    if len(condition.bounds) > 1 and _has_lists(db, path):
        # In a list, each bound may be met by a different element.
        single_bounds = (Condition(path, "range", bounds=(bound,)) for bound in condition.bounds)
        return reduce(np.intersect1d, (matching_rows(db, single) for single in single_bounds))

    query = "SELECT group_concat(document) FROM fields WHERE path = ?"
    results = []
    if condition.test == "exists":
        results = select(db, query, path)
    elif condition.test == "range":
        query += " AND kind = ?"
        values = []
        for comparison, (_, value) in condition.bounds:
            query += f" AND value {comparison} ?"
            values.append(value)
        results = select(db, query, path, *condition.kinds, *values)
    else:
        query += " AND kind = ? AND value IN ({})"
        for kind in condition.kinds:
            values = [value for value_kind, value in condition.keys if value_kind == kind]
            results += select_in(db, query, values, path, kind)
    return _parse_rows(",".join(rows for (rows,) in results if rows))


def field_values(
    db: Connection, path: str, kind: ValueKind, document_rows: Iterable[int] | None
) -> Iterator[list[Any]]:
    """Yield pages of (document row, value), for the given documents or for all."""
    results: Any
    if document_rows is None:
        query = "SELECT document, value FROM fields WHERE path = ? AND kind = ?"
        results = db.execute(query, (path, kind))
    else:
        query = (
            "SELECT document, value FROM fields INDEXED BY fields_by_document "
            "WHERE path = ? AND kind = ? AND document IN ({})"
        )
        results = select_in(db, query, document_rows, path, kind)
    with closing(results):  # An open cursor would keep this connection on an old state.
        page = list(islice(results, _PAGE_SIZE))
        while page:
            yield page
            page = list(islice(results, _PAGE_SIZE))


def _has_lists(db: Connection, path: str) -> bool:
    """Return whether any document has a list at this path or at one of its parents."""
    paths = accumulate(path.split(".")[:64], "{}.{}".format)
    query = "SELECT 1 FROM fields WHERE kind = ? AND path IN ({}) LIMIT 1"
    return any(select_in(db, query, paths, ValueKind.LIST))


def _parse_rows(joined: str | None) -> Rows:
    """Parse a `group_concat`. SQLite returns many rows far faster as one string than singly."""
    return np.fromstring(joined, np.int64, sep=",") if joined else np.zeros(0, np.int64)
