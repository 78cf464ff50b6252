"""Queries of a collection's file. A document's key is its row number."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import reduce
from itertools import accumulate, islice
from sqlite3 import Connection
from typing import Any

import numpy as np
import orjson

from galvan.data.documents import Entry, Passages
from galvan.data.fields import ValueKind
from galvan.search.filters import Condition
from galvan.search.stores.records import StoredDocument
from galvan.search.stores.sqlite.arrays import Rows
from galvan_core.support.arrays import Floats

_PAGE_SIZE = 8192
_MAX_PARAMETERS = 500
_SELECT_DOCUMENTS = "SELECT row, id, source, digest, title, metadata, text FROM documents"


def select(db: Connection, query: str, *parameters: Any) -> list[Any]:
    return db.execute(query, parameters).fetchall()


def select_in(db: Connection, query: str, values: Iterable[Any], *leading: Any) -> Iterator[Any]:
    """Run a query whose `IN ({})` holds any number of values, after the leading parameters."""
    all_values = list(values)
    for start in range(0, len(all_values), _MAX_PARAMETERS):
        batch = all_values[start : start + _MAX_PARAMETERS]
        placeholders = ",".join("?" * len(batch))
        yield from select(db, query.format(placeholders), *leading, *batch)


def file_metadata(db: Connection, key: str) -> Any:
    """Return the JSON value under a key, or None. Settings, cursors and jobs are kept this way."""
    results = select(db, "SELECT value FROM notes WHERE key = ?", key)
    return orjson.loads(results[0][0]) if results else None


def file_metadata_with_prefix(db: Connection, prefix: str) -> dict[str, Any]:
    results = select(db, "SELECT key, value FROM notes WHERE key GLOB ?", f"{prefix}*")
    return {key: orjson.loads(value) for key, value in results}


def rows_of_ids(db: Connection, ids: Iterable[str]) -> list[int]:
    return [row for (row,) in select_in(db, "SELECT row FROM documents WHERE id IN ({})", set(ids))]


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


def documents(db: Connection, rows: Sequence[int]) -> dict[int, StoredDocument]:
    results = select_in(db, _SELECT_DOCUMENTS + " WHERE row IN ({})", rows)
    return {columns[0]: StoredDocument(*columns) for columns in results}


def documents_after(db: Connection, row: int, limit: int) -> list[StoredDocument]:
    query = f"{_SELECT_DOCUMENTS} WHERE row > ? ORDER BY row LIMIT ?"
    return [StoredDocument(*columns) for columns in select(db, query, row, limit)]


def passages(db: Connection, document_rows: Sequence[int]) -> dict[int, Passages]:
    query = (
        "SELECT document, start, end, vector FROM passages WHERE document IN ({}) "
        "ORDER BY document, row"
    )
    spans = defaultdict(list)
    vectors = defaultdict(list)
    for document, start, end, vector in select_in(db, query, document_rows):
        spans[document].append((start, end))
        vectors[document].append(vector)
    return {document: Passages(spans[document], _matrix(vectors[document])) for document in spans}


def passage_documents(db: Connection) -> tuple[Rows, Rows]:
    """Return every passage's row, and the row of its document."""
    query = (
        "SELECT group_concat(row), group_concat(document) FROM passages "
        "INDEXED BY passages_by_document"
    )
    passage_rows, document_rows = select(db, query)[0]
    return _parse_rows(passage_rows), _parse_rows(document_rows)


def vector_pages(db: Connection, after: int = 0) -> Iterator[tuple[Rows, Floats]]:
    """Yield passages in row order. Each page is its own query, so checkpoints are not held up."""
    query = "SELECT row, vector FROM passages WHERE row > ? ORDER BY row LIMIT ?"
    page = select(db, query, after, _PAGE_SIZE)
    while page:
        rows, vectors = zip(*page, strict=True)
        yield np.array(rows, np.int64), _matrix(vectors)
        page = select(db, query, rows[-1], _PAGE_SIZE)


def sample_vectors(db: Connection, count: int) -> Floats:
    passage_rows, _ = passage_documents(db)
    sample = np.sort(np.random.default_rng(0).permutation(passage_rows)[:count])
    results = select_in(db, "SELECT vector FROM passages WHERE row IN ({})", sample.tolist())
    return _matrix([vector for (vector,) in results])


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


def _matrix(vectors: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1)
