"""A collection's SQLite file, which is the truth. All SQL is here."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from galvan.errors import ConflictError
from galvan.search.documents import Document
from galvan_export.weights import Floats

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE documents (
    row INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
    title TEXT, metadata BLOB NOT NULL, text TEXT NOT NULL, vector BLOB NOT NULL
);
PRAGMA user_version = {FORMAT};
"""


class Store:
    def __init__(self, path: Path, settings: dict[str, Any] | None = None) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False)
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise ConflictError(f"{path} was written by a newer Galvan. Upgrade to open it.")
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        if not version:
            with self._db:
                self._db.executescript(f"BEGIN; {_SCHEMA}")
                self._db.execute(
                    "INSERT INTO settings VALUES ('collection', ?)", [orjson.dumps(settings)]
                )
        (stored,) = self._db.execute("SELECT value FROM settings").fetchone()
        self.settings: dict[str, Any] = orjson.loads(stored)

    def close(self) -> None:
        self._db.close()

    def upsert(self, documents: Sequence[Document], vectors: Floats) -> tuple[list[int], list[int]]:
        """Store all or none. Returns the rows that were added, and those that they replace."""
        added, replaced = [], []
        with self._db:
            for document, vector in zip(documents, vectors, strict=True):
                old = self._db.execute(
                    "DELETE FROM documents WHERE id = ? RETURNING row", [document.id]
                )
                replaced += [row for (row,) in old]
                values = document.id, document.title, orjson.dumps(document.metadata), document.text
                new = self._db.execute(
                    "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?) RETURNING row",
                    [*values, vector.tobytes()],
                )
                added += [row for (row,) in new]
        return added, replaced

    def document(self, row: int) -> Document:
        query = "SELECT id, title, metadata, text FROM documents WHERE row = ?"
        id_, title, metadata, text = self._db.execute(query, [row]).fetchone()
        return Document(id=id_, title=title, metadata=orjson.loads(metadata), text=text)

    def vectors(self) -> Iterator[tuple[list[int], Floats]]:
        cursor = self._db.execute("SELECT row, vector FROM documents")
        while page := cursor.fetchmany(4096):
            yield [row for row, _ in page], np.stack([np.frombuffer(v, "<f4") for _, v in page])
