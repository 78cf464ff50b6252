"""Loads a collection's index when it is needed, within the memory that all indexes share."""

import threading
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from sqlite3 import Connection

from galvan.search.stores.sqlite import snapshots, vectors
from galvan.search.stores.sqlite.file import snapshot_path
from galvan.search.stores.sqlite.index import DocumentIndex, add_new_passages
from galvan.search.stores.sqlite.resources import Resources
from galvan.search.stores.sqlite.snapshots import SnapshotManifest
from galvan.search.stores.sqlite.transaction import Transaction
from galvan.search.stores.sqlite.vectors import ExactIndex, VectorIndex
from galvan_core.support.errors import OverloadedError, TooLargeError

_BYTES_PER_INDEX = 2**13


class IndexCache:
    """Callers are within `using()`, and see to it that no transaction commits meanwhile."""

    def __init__(
        self, path: Path, dimensions: int, manifest: SnapshotManifest | None, resources: Resources
    ) -> None:
        self.manifest = manifest
        """This describes the snapshot on disk, if there is one."""
        self.is_stopgap = False
        """Whether the vectors were loaded without the snapshot that they should have had."""
        self.is_being_rebuilt = False
        """Whether a build of this index holds memory."""
        self.index: DocumentIndex | None = None
        self._path = path
        self._dimensions = dimensions
        self._exact_limit = resources.settings.exact_limit
        self._memory = resources.memory
        self._threads = resources.settings.threads
        self._load_lock = threading.Lock()

    @property
    def vectors(self) -> VectorIndex | None:
        index = self.index
        return index.vectors if index else None

    def using(self) -> AbstractContextManager[None]:
        return self._memory.using(self)

    def release(self) -> None:
        self.index = None

    def close(self) -> None:
        self._memory.remove(self)

    def documents(self, db: Connection, passage_count: int) -> DocumentIndex:
        """Return the index, perhaps without its vectors. A filter needs no more."""
        if self.index is None:
            with self._load_lock:
                if self.index is None:
                    self._claim(_size(passage_count, 0))
                    self.index = DocumentIndex(db)
        return self.index

    def with_vectors(self, db: Connection, passage_count: int) -> DocumentIndex:
        index = self.documents(db, passage_count)
        if index.vectors is None:
            with self._load_lock:
                if index.vectors is None:
                    index.set_vectors(self._load_vectors(db, passage_count))
        return index

    def size_for(self, passage_count: int) -> int:
        """Return the memory that a new index of this many passages would take."""
        bytes_per_number = 4 if passage_count <= self._exact_limit else 2
        return _size(passage_count, bytes_per_number * self._dimensions)

    def check_size(self, size: int) -> None:
        if size > self._memory.limit:
            raise TooLargeError(
                f"The index of {self._path.stem} needs {size // 2**20 + 1:,} MB of memory, and "
                f"indexes may have {self._memory.limit // 2**20:,} MB (--index-memory-mb). "
                "Allow more, or keep fewer documents in the collection."
            )

    def apply(self, transaction: Transaction) -> None:
        """Follow a committed transaction, or drop the index if there is no memory to do so."""
        index = self.index
        self.index = None  # An index that has followed only part of it must not be used.
        if index and self._resize(index, len(transaction.added_passages)):
            with suppress(MemoryError):
                vectors.use_threads(1)
                index.apply(transaction)
                self.index = index

    def replace_vectors(self, index: DocumentIndex, new_vectors: VectorIndex) -> None:
        index.set_vectors(new_vectors)
        self.is_stopgap = False
        if not self._resize(index, 0):
            self.index = None

    def save(self, new_vectors: VectorIndex, trained_on: int) -> None:
        with self._load_lock:  # A load must not check one snapshot and then read another.
            self.manifest = snapshots.save(new_vectors, snapshot_path(self._path), trained_on)

    def _load_vectors(self, db: Connection, passage_count: int) -> VectorIndex:
        self._claim(self.size_for(passage_count))
        vectors.use_threads(self._threads)
        loaded = self._load_snapshot(passage_count)
        if loaded is None:
            # Until a large collection's index is built, half precision saves memory.
            is_large = passage_count > self._exact_limit
            loaded = ExactIndex(self._dimensions, half_precision=is_large)
            self.is_stopgap = is_large or self.manifest is not None
        add_new_passages(loaded, db)
        return loaded

    def _load_snapshot(self, passage_count: int) -> VectorIndex | None:
        if self.manifest is None:
            return None
        path = snapshot_path(self._path)
        # A snapshot may still hold so many deleted passages that it is too large.
        size = max(self.size_for(passage_count), path.stat().st_size if path.exists() else 0)
        if size > self._memory.limit:
            return None
        self._claim(size)
        return snapshots.load(path, self.manifest)

    def _claim(self, size: int) -> None:
        self.check_size(size)
        if not self.is_being_rebuilt:
            self._memory.claim(self, size)
        # The build needs the caller's locks in order to end, so the caller must not wait for it.
        elif not self._memory.try_claim(self, size):
            raise OverloadedError(
                f"The index of {self._path.stem} is being built, and there is no memory for a "
                "second one (see --index-memory-mb). Try again shortly."
            )

    def _resize(self, index: DocumentIndex, more_passages: int) -> bool:
        if index.vectors is None:
            size = _size(index.passage_count + more_passages, 0)
        else:
            size = _size(len(index.vectors) + more_passages, index.vectors.bytes_per_vector)
        return self._memory.try_claim(self, size)


def _size(passage_count: int, bytes_per_vector: int) -> int:
    size = passage_count * (bytes_per_vector + DocumentIndex.BYTES_PER_PASSAGE)
    spare_capacity = min(size, vectors.BLOCK_BYTES // 2)
    return _BYTES_PER_INDEX + size + spare_capacity
