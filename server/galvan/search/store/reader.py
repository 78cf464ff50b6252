"""Queries."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import reduce
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from galvan.data.documents import Document, Entry, Passages
from galvan.data.fields import Kind
from galvan.search.filters import Lookup, Mask
from galvan_core.support.arrays import Floats

_PAGE = 8192
_DOCUMENTS = "SELECT row, id, source, digest, title, metadata, text FROM documents"


class Stored(NamedTuple):
    row: int
    id: str
    source: str | None
    digest: bytes
    title: str | None
    metadata: bytes
    text: str

    def public(self) -> Document:
        metadata = orjson.loads(self.metadata)
        return Document(id=self.id, title=self.title, text=self.text, metadata=metadata)


class Reader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _all(self, query: str, *values: Any) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def _among(self, query: str, values: Iterable[Any], *first: Any) -> Iterator[Any]:
        """Run a query whose `IN ({})` holds any number of values."""
        listed = list(values)
        for start in range(0, len(listed), 500):
            some = listed[start : start + 500]
            yield from self._all(query.format(",".join("?" * len(some))), *first, *some)

    @property
    def format(self) -> int:
        return int(self._all("PRAGMA user_version")[0][0])

    def note(self, key: str) -> Any:
        found = self._all("SELECT value FROM notes WHERE key = ?", key)
        return orjson.loads(found[0][0]) if found else None

    def notes(self, prefix: str) -> dict[str, Any]:
        found = self._all("SELECT key, value FROM notes WHERE key GLOB ?", f"{prefix}*")
        return {key: orjson.loads(value) for key, value in found}

    def from_source(self, source: str) -> Iterator[tuple[int, str]]:
        """Rows and ids."""
        query, after = "SELECT row, id FROM documents WHERE source = ? AND row > ?", 0
        while page := self._all(f"{query} ORDER BY row LIMIT {_PAGE}", source, after):
            yield from page
            after = page[-1][0]

    def rows(self, ids: Iterable[str]) -> list[int]:
        return [
            row for (row,) in self._among("SELECT row FROM documents WHERE id IN ({})", set(ids))
        ]

    def ids(self) -> dict[int, str]:
        return dict(self._all("SELECT row, id FROM documents"))

    def changed(self, entries: Mapping[str, Entry]) -> list[Entry]:
        """Those whose passages are not stored already."""
        stored = dict(self._among("SELECT id, digest FROM documents WHERE id IN ({})", entries))
        return [entry for id_, entry in entries.items() if stored.get(id_) != entry.digest]

    def documents(self, rows: Sequence[int]) -> dict[int, Stored]:
        return {
            one[0]: Stored(*one) for one in self._among(_DOCUMENTS + " WHERE row IN ({})", rows)
        }

    def page(self, after: int, limit: int) -> list[Stored]:
        query = f"{_DOCUMENTS} WHERE row > ? ORDER BY row LIMIT ?"
        return [Stored(*one) for one in self._all(query, after, limit)]

    def passages(self, documents: Sequence[int]) -> dict[int, Passages]:
        query = "SELECT document, start, end, vector FROM passages WHERE document IN ({})"
        found = defaultdict(list)
        for document, *passage in self._among(f"{query} ORDER BY document, row", documents):
            found[document].append(passage)
        return {
            document: Passages([(a, b) for a, b, _ in rows], _matrix([row[2] for row in rows]))
            for document, rows in found.items()
        }

    def owners(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Every passage's row, and its document's."""
        query = "SELECT group_concat(row), group_concat(document) FROM passages"
        ((rows, documents),) = self._all(f"{query} INDEXED BY passages_by_document")
        return _numbers(rows), _numbers(documents)

    def vector_pages(self, after: int = 0) -> Iterator[tuple[NDArray[np.int64], Floats]]:
        """In row order. Each page is a query of its own, so the log can be folded in between."""
        query = f"SELECT row, vector FROM passages WHERE row > ? ORDER BY row LIMIT {_PAGE}"
        while page := self._all(query, after):
            rows, vectors = zip(*page, strict=True)
            yield np.array(rows, np.int64), _matrix(vectors)
            after = rows[-1]

    def sample_vectors(self, count: int) -> Floats:
        rows = np.sort(np.random.default_rng(0).permutation(self.owners()[0])[:count]).tolist()
        found = self._among("SELECT vector FROM passages WHERE row IN ({})", rows)
        return _matrix([vector for (vector,) in found])

    def lookup(self, lookup: Lookup) -> NDArray[np.int64]:
        """Document rows from the filter index, perhaps with repeats."""
        if lookup.bounds and len(lookup.bounds) > 1 and self._has_lists(lookup.path):
            # In a list, each bound may be met by a different element.
            alone = (self.lookup(Lookup(lookup.path, bounds=[one])) for one in lookup.bounds)
            return reduce(np.intersect1d, alone)
        query = "SELECT group_concat(document) FROM fields WHERE path = ?"
        if lookup.keys is None:
            bounds = lookup.bounds or []
            kinds = {kind for _, (kind, _) in bounds}
            query += " AND kind = ?" * len(kinds)
            query += "".join(f" AND value {order} ?" for order, _ in bounds)
            found = self._all(query, lookup.path, *kinds, *(value for _, (_, value) in bounds))
        else:
            query, found = query + " AND kind = ? AND value IN ({})", []
            for kind in {kind for kind, _ in lookup.keys}:
                values = [value for its_kind, value in lookup.keys if its_kind == kind]
                found += self._among(query, values, lookup.path, kind)
        return _numbers(",".join(rows for (rows,) in found if rows))

    def field_values(
        self, path: str, kind: Kind, documents: Iterable[int] | None
    ) -> Iterator[list[Any]]:
        """Pages of (document, value), for the given documents or for all."""
        query = "SELECT document, value FROM fields {} WHERE path = ? AND kind = ?"
        if documents is None:
            rows: Any = self._db.execute(query.format(""), (path, kind))
        else:
            query = query.format("INDEXED BY fields_by_document") + " AND document IN ({})"
            rows = self._among(query, documents, path, kind)
        with closing(rows):  # left open, it would keep this connection on an old state
            yield from iter(lambda: list(islice(rows, _PAGE)), [])

    def _has_lists(self, path: str) -> bool:
        parents = accumulate(path.split(".")[:64], "{}.{}".format)
        query = "SELECT 1 FROM fields WHERE kind = ? AND path IN ({}) LIMIT 1"
        return any(self._among(query, parents, Kind.LIST))

    def count_matches(self, word: str, most: int) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM keywords WHERE keywords MATCH ? LIMIT ?)"
        return int(self._all(query, _any_of([word]), most)[0][0])

    def match(self, words: list[str], k: int, allowed: Mask | None) -> dict[int, float]:
        """The best k allowed documents by BM25, best first."""
        if not words:
            return {}
        query = "SELECT rowid, -bm25(keywords) AS score FROM keywords WHERE keywords MATCH ?"
        values: list[Any] = [_any_of(words)]
        if allowed is not None:
            query += " AND substr(?, rowid + 1, 1) = x'01'"
            values.append(allowed.tobytes())
        return dict(self._all(f"{query} ORDER BY score DESC, rowid LIMIT ?", *values, k))


def score_texts(texts: list[str], words: list[str], tokenizer: str) -> list[float]:
    """BM25 of a few texts among themselves, such as one document's passages."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f'CREATE VIRTUAL TABLE keywords USING fts5 (text, tokenize = "{tokenizer}")')
        db.executemany("INSERT INTO keywords (rowid, text) VALUES (?, ?)", enumerate(texts))
        scores = Reader(db).match(words, len(texts), None)
    return [scores.get(place, 0.0) for place in range(len(texts))]


def _any_of(words: list[str]) -> str:
    """Quoted, a word is never FTS5's syntax. Words hold only letters, digits and marks."""
    return " OR ".join(f'"{word}"' for word in words)


def _numbers(listed: str | None) -> NDArray[np.int64]:
    """Many rows come out of SQLite far faster as one string than one by one."""
    return np.fromstring(listed, np.int64, sep=",") if listed else np.zeros(0, np.int64)


def _matrix(vectors: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1)
