"""Writes to a collection's file, and remembers what the in-memory index must then follow."""

from collections.abc import Sequence
from functools import cached_property
from sqlite3 import Connection
from typing import Any

import orjson

from galvan.data.documents import Entry, Passages, keeping_patches, to_json
from galvan.data.patches import Patches
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search import analysis
from galvan.search.patching import BulkPatch
from galvan.search.stores.records import Progress
from galvan.search.stores.sqlite import field_index, fts, loading
from galvan.search.stores.sqlite.reads import select, select_in, settings
from galvan_core.support.arrays import Floats


class Transaction:
    def __init__(self, db: Connection, *, record_ids: bool = False) -> None:
        self.db = db
        self._record_ids = record_ids
        self.counts = Progress()
        self.changed_ids: set[str] = set()
        # The rows of the new passages, the rows of their documents, and their vectors.
        self.added_passages: list[int] = []
        self.added_passage_documents: list[int] = []
        self.added_vectors: list[Floats] = []
        self.removed_passages: list[int] = []
        self.removed_documents: list[int] = []
        self.documents_with_new_fields: list[int] = []

    @cached_property
    def language(self) -> str:
        return settings(self.db).language

    def commit(self) -> None:
        self.db.commit()

    def set_file_metadata(self, key: str, value: Any) -> None:
        """Store a JSON value under a key. None deletes the key."""
        if value is None:
            self.db.execute("DELETE FROM notes WHERE key = ?", (key,))
        else:
            text = orjson.dumps(value).decode()
            self.db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, text))

    def put(self, entry: Entry, passages: Passages | None) -> None:
        """Add or update a document. `passages` may be None only if its digest is unchanged."""
        self.changed_ids.add(entry.id)
        query = (
            "SELECT row, source, digest, metadata, patched_keys, patches_complete "
            "FROM documents WHERE id = ?"
        )
        existing = select(self.db, query, entry.id)
        if not existing:
            self._add_document(entry, passages)
            return

        row, source, digest, old_metadata, patched_keys, is_complete = existing[0]
        metadata = entry.metadata
        patches = entry.patches or Patches()
        # Only what was indexed before can have patches that were not recorded.
        is_complete_now = is_complete or source is None
        follows_source = entry.source is not None and entry.patches is None
        if follows_source and (patched_keys is not None or not is_complete_now):
            loading.check_metadata(entry.id, old_metadata)
            patches = loading.parse_patches(entry.id, patched_keys, is_complete_now)
            metadata, patches = keeping_patches(entry, old_metadata, patches)
        if _patch_columns(patches) != (patched_keys, is_complete):
            self.set_patches(row, patches)

        has_new_contents = digest != entry.digest
        has_new_metadata = metadata != old_metadata
        if source != entry.source:
            self.db.execute("UPDATE documents SET source = ? WHERE row = ?", (entry.source, row))
            if source and entry.source and has_new_contents:
                self.counts.displaced += 1
        if has_new_contents:
            query = (
                "UPDATE documents SET digest = ?, title = ?, text = ?, outline = ? WHERE row = ?"
            )
            self.db.execute(query, (entry.digest, entry.title, entry.text, entry.outline, row))
            self._remove_contents([row])
            self._add_contents(row, entry, passages)
        if has_new_contents or has_new_metadata:
            self.set_metadata(row, metadata)  # The fields include the title.
            self.counts.updated += 1
        else:
            self.counts.unchanged += 1

    def set_metadata(self, row: int, metadata: bytes) -> None:
        self._record_changed_ids([row])
        self.db.execute("UPDATE documents SET metadata = ? WHERE row = ?", (metadata, row))
        ((id_, title),) = select(self.db, "SELECT id, title FROM documents WHERE row = ?", row)
        stop_if_abandoned()
        field_index.update(self.db, row, id_, title, metadata)
        self.documents_with_new_fields.append(row)

    def patch(self, row: int, patch: BulkPatch) -> None:
        """Patch a document's metadata and record the keys, without reading its text."""
        query = "SELECT id, metadata, patched_keys, patches_complete FROM documents WHERE row = ?"
        for id_, metadata, *patch_columns in select(self.db, query, row):
            with field_index.claiming_memory(metadata):
                loading.check_metadata(id_, metadata)
                patches = loading.parse_patches(id_, *patch_columns)
                new_patches = patches.with_patch(patch.metadata)
                new_metadata = patch.apply(id_, metadata)
            if new_metadata != metadata:
                self.set_metadata(row, new_metadata)
            if new_patches != patches:
                self._record_changed_ids([row])
                self.set_patches(row, new_patches)

    def set_patches(self, row: int, patches: Patches) -> None:
        query = "UPDATE documents SET patched_keys = ?, patches_complete = ? WHERE row = ?"
        self.db.execute(query, (*_patch_columns(patches), row))

    def delete(self, rows: Sequence[int]) -> None:
        self._record_changed_ids(rows)
        self._remove_contents(rows)
        field_index.remove(self.db, rows)
        self._execute_for_each("DELETE FROM documents WHERE row = ?", rows)
        self.removed_documents += rows

    def _record_changed_ids(self, rows: Sequence[int]) -> None:
        if self._record_ids:  # The ids of a large deletion take much memory.
            results = select_in(self.db, "SELECT id FROM documents WHERE row IN ({})", rows)
            self.changed_ids.update(id_ for (id_,) in results)

    def _add_document(self, entry: Entry, passages: Passages | None) -> None:
        values = (entry.id, entry.source, entry.digest, entry.title, entry.metadata, entry.text)
        row = self._insert(
            "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*values, entry.outline, *_patch_columns(entry.patches or Patches())),
        )
        self._add_fields(row, entry.id, entry.title, entry.metadata)
        self._add_contents(row, entry, passages)
        self.counts.added += 1

    def _add_fields(self, row: int, id_: str, title: str | None, metadata: bytes) -> None:
        stop_if_abandoned()
        field_index.add(self.db, row, id_, title, metadata)
        self.documents_with_new_fields.append(row)

    def _add_contents(self, row: int, entry: Entry, passages: Passages | None) -> None:
        assert passages
        text = analysis.indexed_text(entry.title, entry.text, self.language)
        with current_caller().memory.borrowing(fts.memory_to_add(text)):
            fts.add(self.db, row, text)
        query = "INSERT INTO passages (document, start, end, vector) VALUES (?, ?, ?, ?)"
        for (start, end), vector in zip(passages.spans, passages.vectors, strict=True):
            passage_row = self._insert(query, (row, start, end, vector.astype("<f4").tobytes()))
            self.added_passages.append(passage_row)
            self.added_passage_documents.append(row)
        self.added_vectors.append(passages.vectors)

    def _remove_contents(self, rows: Sequence[int]) -> None:
        results = select_in(self.db, "SELECT row FROM passages WHERE document IN ({})", rows)
        self.removed_passages += [row for (row,) in results]
        self._execute_for_each("DELETE FROM passages WHERE document = ?", rows)
        self._execute_for_each("DELETE FROM keywords WHERE rowid = ?", rows)

    def _insert(self, query: str, values: tuple[Any, ...]) -> int:
        return self.db.execute(query, values).lastrowid or 0

    def _execute_for_each(self, query: str, rows: Sequence[int]) -> None:
        self.db.executemany(query, ((row,) for row in rows))


def _patch_columns(patches: Patches) -> tuple[bytes | None, bool]:
    return to_json(patches.keys) if patches.keys else None, patches.is_complete
