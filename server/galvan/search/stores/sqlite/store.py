"""The `Store` protocol, over one SQLite file and its in-memory index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import numpy as np

from galvan.data import fields
from galvan.data.documents import Document, Entry, Passages, merge_patch, to_json
from galvan.search.filters import Filter
from galvan.search.results import Description
from galvan.search.settings import IndexSettings
from galvan.search.stores.protocols import Embed
from galvan.search.stores.records import Cursor, Progress, Ranking, StoredDocument
from galvan.search.stores.sqlite import fts, reads
from galvan.search.stores.sqlite.arrays import Mask
from galvan.search.stores.sqlite.index import DocumentIndex, search_exact
from galvan.search.stores.sqlite.local_collection import LocalCollection
from galvan.search.stores.sqlite.transaction import Transaction
from galvan_core.support.arrays import Floats

CURSOR_PREFIX = "cursor:"


@dataclass(frozen=True)
class SqliteRetriever:
    db: Connection
    index: DocumentIndex
    allowed: Mask | None

    def by_vector(self, vector: Floats, k: int) -> Ranking:
        return self.index.search(vector, k, self.allowed)

    def by_keywords(self, words: list[str], k: int) -> Ranking:
        return fts.search(self.db, words, k, self.index.document_count, self.allowed)

    def load(self, keys: Sequence[int]) -> list[tuple[StoredDocument, Passages]]:
        documents = reads.documents(self.db, keys)
        passages = reads.passages(self.db, keys)
        return [(documents[row], passages[row]) for row in keys]


class SqliteStore:
    def __init__(self, path: Path, index_settings: IndexSettings) -> None:
        self.name = path.stem
        self.local = LocalCollection(path, index_settings)
        self.settings = self.local.file.settings

    def upsert(
        self, entries: Sequence[Entry], embed: Embed, cursor: Cursor | None = None
    ) -> Progress:
        latest = {entry.id: entry for entry in entries}
        passages: dict[str, Passages] = {}
        with self.local.reading() as db:
            missing = reads.entries_to_embed(db, latest)
        while True:
            passages |= embed(missing)
            with self.local.writing() as transaction:
                # Another writer may have changed a document that needed no embedding until now.
                changed = reads.entries_to_embed(transaction.db, latest)
                missing = [entry for entry in changed if entry.id not in passages]
                if missing:
                    continue
                for entry in latest.values():
                    transaction.put(entry, passages.get(entry.id))
                transaction.counts.truncated = sum(new.truncated for new in passages.values())
                if cursor:
                    _save_cursor(transaction, cursor)
            return transaction.counts

    def cursor(self, name: str) -> Cursor | None:
        with self.local.reading() as db:
            stored = reads.file_metadata(db, CURSOR_PREFIX + name)
        if stored is None:
            return None
        return Cursor(
            name=name,
            fingerprint=stored["fingerprint"],
            position=stored["position"],
            progress=Progress(**stored["progress"]),
        )

    def delete_cursor(self, name: str) -> None:
        with self.local.writing() as transaction:
            transaction.set_file_metadata(CURSOR_PREFIX + name, None)

    def patch(self, id_: str, metadata: dict[str, Any]) -> Document | None:
        with self.local.writing() as transaction:
            matches = _fetch(transaction.db, [id_])
            if not matches:
                return None
            document = matches[0].as_document()
            merged = merge_patch(document.metadata, metadata)
            transaction.set_metadata(matches[0].key, to_json(merged), fields.of_metadata(merged))
        return replace(document, metadata=merged)

    def delete(self, ids: Iterable[str]) -> int:
        with self.local.writing() as transaction:
            rows = reads.rows_of_ids(transaction.db, ids)
            transaction.delete(rows)
        return len(rows)

    def delete_matching(self, filter_: Filter) -> int:
        with self.local.writing() as transaction:
            rows = np.flatnonzero(self.local.index.mask(transaction.db, filter_)).tolist()
            transaction.delete(rows)
        return len(rows)

    def prune(self, sources: Iterable[str], keep: Callable[[str], bool]) -> int:
        with self.local.writing() as transaction:
            rows = []
            for source in sources:
                for row, id_ in reads.rows_and_ids_of_source(transaction.db, source):
                    if not keep(id_):
                        rows.append(row)
            transaction.delete(rows)
        return len(rows)

    def fetch(self, ids: Iterable[str]) -> list[StoredDocument]:
        with self.local.reading() as db:
            return _fetch(db, ids)

    def scan(self, after: int, limit: int) -> list[StoredDocument]:
        with self.local.reading() as db:
            return reads.documents_after(db, after, limit)

    @contextmanager
    def retrieve(self, filter_: Filter | None) -> Iterator[SqliteRetriever]:
        with self.local.reading() as db:
            index = self.local.index
            allowed = None if filter_ is None else index.mask(db, filter_)
            yield SqliteRetriever(db, index, allowed)

    def retrieve_exact(self, vectors: Floats, k: int) -> list[list[str]]:
        # The vectors are copied out, so that writers need not wait for the long search.
        with self.local.reading() as db:
            pages = [page for _, page in reads.vector_pages(db)]
            passage_rows, document_rows = reads.passage_documents(db)
            ids = reads.ids_by_row(db)
        if not pages:
            return [[] for _ in vectors]
        passage_documents = document_rows[np.argsort(passage_rows)]
        rankings = search_exact(vectors, np.concatenate(pages), passage_documents, k)
        return [[ids[row] for row in ranking] for ranking in rankings]

    def track_changes(self) -> AbstractContextManager[Callable[[], set[str]]]:
        return self.local.track_changes()

    def describe(self) -> Description:
        model = self.settings.model
        with self.local.reading():
            return Description(
                name=self.name,
                model=model.source if model else None,
                space_id=self.settings.space_id,
                dimensions=self.settings.dimensions,
                chunking=self.settings.chunking or False,
                documents=self.local.index.document_count,
                passages=self.local.index.passage_count,
                index=self.local.index.vectors.kind,
                building=self.local.building,
                bytes=self.local.file.size,
            )

    def wait_for_index(self) -> None:
        self.local.wait_for_index()


def _fetch(db: Connection, ids: Iterable[str]) -> list[StoredDocument]:
    return list(reads.documents(db, reads.rows_of_ids(db, ids)).values())


def _save_cursor(transaction: Transaction, cursor: Cursor) -> None:
    progress = replace(cursor.progress)
    progress.add(transaction.counts)
    stored = {
        "fingerprint": cursor.fingerprint,
        "position": cursor.position,
        "progress": asdict(progress),
    }
    transaction.set_file_metadata(CURSOR_PREFIX + cursor.name, stored)
