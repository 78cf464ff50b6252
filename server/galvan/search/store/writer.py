"""Changes, within one transaction."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from galvan.data.documents import Entry, Passages, with_title
from galvan.data.fields import Field
from galvan.search import keywords
from galvan.search.store.reader import Reader
from galvan_core.support.arrays import Floats


@dataclass
class Change:
    """What the index must follow. `rows`, `owners` and `vectors` are of the new passages."""

    rows: list[int] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    vectors: list[Floats] = field(default_factory=list)
    added_documents: int = 0
    removed_passages: list[int] = field(default_factory=list)
    removed_documents: list[int] = field(default_factory=list)
    with_new_fields: list[int] = field(default_factory=list)
    displaced: int = 0
    """Documents of one source that another source overwrote with other text."""
    ids: set[str] = field(default_factory=set)
    """Of every document that was written or deleted."""


class Writer(Reader):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self.change = Change()

    def commit(self) -> None:
        self._db.commit()

    def set_note(self, key: str, value: Any) -> None:
        if value is None:
            self._all("DELETE FROM notes WHERE key = ?", key)
        else:
            self._all(
                "INSERT OR REPLACE INTO notes VALUES (?, ?)", key, orjson.dumps(value).decode()
            )

    def put(
        self, entry: Entry, passages: Passages | None
    ) -> Literal["added", "updated", "unchanged"]:
        """`passages` may be None only if the stored ones still hold."""
        self.change.ids.add(entry.id)
        query = "SELECT row, source, digest, metadata FROM documents WHERE id = ?"
        if not (found := self._all(query, entry.id)):
            values = entry.id, entry.source, entry.digest, entry.title, entry.metadata, entry.text
            row = self._insert("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
            self._add_fields(row, entry.fields)
            self._add_contents(row, entry, passages)
            self.change.added_documents += 1
            return "added"
        ((row, source, digest, metadata),) = found
        if source != entry.source:
            self._all("UPDATE documents SET source = ? WHERE row = ?", entry.source, row)
            self.change.displaced += bool(source and entry.source and digest != entry.digest)
        if metadata != entry.metadata:
            self.set_metadata(row, entry.metadata, entry.fields)
        if digest != entry.digest:
            query = "UPDATE documents SET digest = ?, title = ?, text = ? WHERE row = ?"
            self._all(query, entry.digest, entry.title, entry.text, row)
            self._remove_contents([row])
            self._add_contents(row, entry, passages)
        return "unchanged" if (digest, metadata) == (entry.digest, entry.metadata) else "updated"

    def set_metadata(self, row: int, metadata: bytes, fields: Iterable[Field]) -> None:
        self._touch([row])
        self._all("UPDATE documents SET metadata = ? WHERE row = ?", metadata, row)
        self._all("DELETE FROM fields WHERE document = ?", row)
        self._add_fields(row, fields)

    def delete(self, rows: Sequence[int]) -> None:
        self._touch(rows)
        self._remove_contents(rows)
        self._each("DELETE FROM fields WHERE document = ?", rows)
        self._each("DELETE FROM documents WHERE row = ?", rows)
        self.change.removed_documents += rows

    def _touch(self, rows: Sequence[int]) -> None:
        found = self._among("SELECT id FROM documents WHERE row IN ({})", rows)
        self.change.ids.update(id_ for (id_,) in found)

    def _add_fields(self, row: int, fields: Iterable[Field]) -> None:
        self.change.with_new_fields.append(row)
        values = [(*one, row) for one in fields]
        self._db.executemany("INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?)", values)

    def _add_contents(self, row: int, entry: Entry, passages: Passages | None) -> None:
        assert passages
        text = keywords.indexed(with_title(entry.title, entry.text))
        self._all("INSERT INTO keywords (rowid, text) VALUES (?, ?)", row, text)
        query = "INSERT INTO passages (document, start, end, vector) VALUES (?, ?, ?, ?)"
        for span, vector in zip(passages.spans, passages.vectors, strict=True):
            self.change.rows.append(self._insert(query, row, *span, vector.astype("<f4").tobytes()))
            self.change.owners.append(row)
        self.change.vectors.append(passages.vectors)

    def _remove_contents(self, rows: Sequence[int]) -> None:
        found = self._among("SELECT row FROM passages WHERE document IN ({})", rows)
        self.change.removed_passages += [row for (row,) in found]
        self._each("DELETE FROM passages WHERE document = ?", rows)
        self._each("DELETE FROM keywords WHERE rowid = ?", rows)

    def _insert(self, query: str, *values: Any) -> int:
        return self._db.execute(query, values).lastrowid or 0

    def _each(self, query: str, rows: Sequence[int]) -> None:
        self._db.executemany(query, zip(rows))
