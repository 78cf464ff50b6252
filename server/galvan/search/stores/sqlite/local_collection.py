"""Keeps a collection's file and its in-memory index in step, for any number of threads.

Writers take turns, and prepare a transaction while searches go on. Searches wait only while it
commits and the index follows. Every search therefore sees one state, which holds every write that
was acknowledged before the search began.
"""

import ctypes
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from fasteners import ReaderWriterLock

from galvan.search.settings import IndexSettings
from galvan.search.stores.sqlite import reads, snapshots, vectors
from galvan.search.stores.sqlite.arrays import Rows
from galvan.search.stores.sqlite.file import CollectionFile, snapshot_path
from galvan.search.stores.sqlite.index import DocumentIndex, add_new_passages
from galvan.search.stores.sqlite.snapshots import SnapshotManifest
from galvan.search.stores.sqlite.transaction import Transaction
from galvan.search.stores.sqlite.vectors import ApproximateIndex, ExactIndex
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import GalvanError, UnavailableError

log = logging.getLogger("galvan")

_MAX_DELETED_SHARE = 0.25
_MIN_DELETED_ROWS = 100
_MAX_GROWTH = 2  # The centroids are trained again when the collection grows by this factor.
_MAX_UNSAVED_SHARE = 0.01  # So few new rows are quicker to add again than to save.
_RETRY_SECONDS = 60


class LocalCollection:
    def __init__(self, path: Path, settings: IndexSettings) -> None:
        self.file = CollectionFile(path)
        self._settings = settings
        self._snapshot_path = snapshot_path(path)
        self._writer_lock = threading.Lock()
        self._state_lock = ReaderWriterLock()
        self._closing = threading.Event()
        self._builder: threading.Thread | None = None
        self._retry_time = 0.0
        self._trained_on = 0
        self._saved_rows = 0
        self._lost_snapshot = False
        self._changed_ids: set[str] | None = None
        self._changed_ids_lock = threading.Lock()
        vectors.use_threads(settings.threads)
        with self.file.reading() as db:
            self.index = DocumentIndex(self._load_vectors(db), db)
        with self._writer_lock:
            self._rebuild_if_due()

    def _load_vectors(self, db: Connection) -> ExactIndex:
        dimensions = self.file.settings.dimensions
        manifest = reads.file_metadata(db, "snapshot")
        if not manifest:
            return ExactIndex(dimensions)
        snapshot = snapshots.load(self._snapshot_path, manifest)
        if not snapshot:
            # The collection is large, so half precision saves memory until the index is rebuilt.
            self._lost_snapshot = True
            return ExactIndex(dimensions, half_precision=True)
        self._trained_on = manifest["trained_on"]
        self._saved_rows = len(snapshot)
        return snapshot

    @property
    def building(self) -> bool:
        return self._builder is not None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Within the block, neither the documents in the file nor `index` change."""
        with self._state_lock.read_lock(), self.file.reading() as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """When the block ends, the transaction is both on disk and in the index, or in neither."""
        with self._writer_lock, self.file.writing() as transaction:
            yield transaction
            with self._state_lock.write_lock():
                transaction.commit()
                vectors.use_threads(1)
                self.index.apply(transaction)
            with self._changed_ids_lock:
                if self._changed_ids is not None:
                    self._changed_ids |= transaction.changed_ids
            self._rebuild_if_due()

    @contextmanager
    def track_changes(self) -> Iterator[Callable[[], set[str]]]:
        def take_changed_ids() -> set[str]:
            with self._changed_ids_lock:
                changed_ids = self._changed_ids or set()
                self._changed_ids = set()
            return changed_ids

        take_changed_ids()  # The first call starts the record.
        try:
            yield take_changed_ids
        finally:
            with self._changed_ids_lock:
                self._changed_ids = None

    def wait_for_index(self) -> None:
        while True:
            with self._writer_lock:
                builder = self._builder
            if builder is None:
                return
            builder.join()

    def close(
        self, *, save_index: bool = True, before_close: Callable[[], None] = lambda: None
    ) -> None:
        """`before_close` runs after the last write, while searches go on.

        If it fails, the collection stays open.
        """
        self._closing.set()
        self.wait_for_index()
        with self._writer_lock:
            if self.file.closed:
                return
            try:
                before_close()
            except BaseException:
                self._closing.clear()
                self._rebuild_if_due()
                raise
            row_count = len(self.index.vectors)
            if save_index and row_count - self._saved_rows > _MAX_UNSAVED_SHARE * row_count:
                manifest = snapshots.save(self.index.vectors, self._snapshot_path, self._trained_on)
                self._record_snapshot(manifest, row_count)
            with self._state_lock.write_lock():
                self.file.close()

    def _rebuild_if_due(self) -> None:
        """The caller holds the writer lock."""
        if self.building or self._closing.is_set() or time.monotonic() < self._retry_time:
            return
        index = self.index
        max_passages = max(self._settings.exact_limit, _MAX_GROWTH * self._trained_on)
        max_deleted = max(_MAX_DELETED_SHARE * len(index.vectors), _MIN_DELETED_ROWS)
        has_outgrown = index.passage_count > max_passages
        if has_outgrown or index.deleted_count > max_deleted or self._lost_snapshot:
            builder = threading.Thread(target=self._run_builder, name="galvan-index", daemon=True)
            builder.start()
            self._builder = builder

    def _run_builder(self) -> None:
        try:
            self._rebuild()
        except UnavailableError:
            pass  # The collection is closing.
        except Exception:
            log.exception("The index of %s could not be rebuilt.", self.file.path)
            self._retry_time = time.monotonic() + _RETRY_SECONDS
        _release_free_memory()
        with self._writer_lock:
            self._builder = None
            self._rebuild_if_due()

    def _rebuild(self) -> None:
        """Build a vector index beside the one in use, and then swap it in."""
        with self._writer_lock:
            passage_count = self.index.passage_count
        new_vectors = self._build(passage_count)
        trained_on = passage_count if isinstance(new_vectors, ApproximateIndex) else 0
        manifest = snapshots.save(new_vectors, self._snapshot_path, trained_on)
        saved_rows = len(new_vectors)
        # Most of the newer passages are added while writers go on, and the rest while they wait.
        with self.file.reading() as db:
            add_new_passages(new_vectors, db)
        with self._writer_lock, self.file.reading() as db:
            add_new_passages(new_vectors, db)
            with self._state_lock.write_lock():
                self.index.vectors = new_vectors
                self._trained_on = trained_on
                self._lost_snapshot = False
            self._record_snapshot(manifest, saved_rows)

    def _build(self, passage_count: int) -> ExactIndex:
        vectors.use_threads(self._settings.threads)
        if passage_count <= self._settings.exact_limit:
            return ExactIndex(self.file.settings.dimensions)
        list_count = ApproximateIndex.list_count_for(passage_count)
        with self.file.reading() as db:
            sample = reads.sample_vectors(db, list_count * vectors.TRAINING_ROWS_PER_LIST)
            return ApproximateIndex.build(sample, list_count, self._pages_until_closed(db))

    def _pages_until_closed(self, db: Connection) -> Iterator[tuple[Rows, Floats]]:
        for page in reads.vector_pages(db):
            _release_free_memory()
            if self._closing.is_set():
                raise UnavailableError("The collection is closing.")
            yield page

    def _record_snapshot(self, manifest: SnapshotManifest | None, row_count: int) -> None:
        try:
            with self.file.writing() as transaction:
                transaction.set_file_metadata("snapshot", manifest)
                transaction.commit()
            self._saved_rows = row_count if manifest else 0
        except GalvanError as error:
            log.warning("The index %s could not be recorded: %s", self._snapshot_path, error)


def _release_free_memory() -> None:
    """Growing IVF lists and replaced indexes leave free memory that glibc would keep."""
    if sys.platform == "linux":
        malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if malloc_trim:
            malloc_trim(0)
