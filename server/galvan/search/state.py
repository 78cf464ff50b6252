"""Keeps a collection's store and its index in step, for any number of threads.

Writers take turns, and prepare their transaction while searches go on. Searches are held off only
while it commits and the index follows, so every search sees one state, with every write that
was acknowledged before it began.
"""

import ctypes
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fasteners import ReaderWriterLock

from galvan.search import snapshots, vectors
from galvan.search.index import Index, IndexSettings, catch_up
from galvan.search.store import Reader, Store, Writer
from galvan.search.vectors import ApproximateIndex, ExactIndex
from galvan_core.support.errors import GalvanError, UnavailableError

log = logging.getLogger("galvan")

_DEAD_SHARE = 0.25  # rebuild when this much of the index is deleted rows,
_GROWTH = 2  # or when the collection is this many times the size that the lists were trained for
_UNSAVED_SHARE = 0.01  # fewer new rows than this are quicker to add again than to save
_RETRY_SECONDS = 60


class State:
    def __init__(self, store: Store, settings: IndexSettings) -> None:
        self.store, self._settings = store, settings
        self._snapshot = store.path.with_suffix(".faiss")
        self._turn, self._access = threading.Lock(), ReaderWriterLock()
        self.changed_ids: set[str] | None = None
        """While this is a set, the id of every document that changes is added to it."""
        self._closing = threading.Event()
        self._builder: threading.Thread | None = None
        self._retry_at = 0.0
        vectors.use_threads(settings.threads)
        with store.reading() as reader:
            receipt = reader.note("snapshot")
            saved = snapshots.load(self._snapshot, receipt) if receipt else None
            self._trained_on: int = receipt["trained_on"] if saved else 0
            self._saved_rows = len(saved) if saved else 0
            # Until a large collection's index is built again, half precision saves memory.
            exact = ExactIndex(store.settings.dimensions, half=bool(receipt))
            self._index = Index(saved or exact, reader)
        self._half = bool(receipt) and not saved
        with self._turn:
            self._build_if_due()

    @property
    def building(self) -> bool:
        return self._builder is not None

    @contextmanager
    def reading(self) -> Iterator[tuple[Reader, Index]]:
        with self._access.read_lock(), self.store.reading() as reader:
            yield reader, self._index

    @contextmanager
    def writing(self) -> Iterator[tuple[Writer, Index]]:
        """One transaction: on disk and in the index when the block ends, or in neither."""
        with self._turn, self.store.writing() as writer:
            yield writer, self._index
            with self._access.write_lock():
                writer.commit()
                vectors.use_threads(1)
                self._index.apply(writer.change)
            if self.changed_ids is not None:
                self.changed_ids |= writer.change.ids
            self._build_if_due()

    def wait_for_index(self) -> None:
        while True:
            with self._turn:
                builder = self._builder
            if builder is None:
                return
            builder.join()

    def take_changed_ids(self) -> set[str]:
        """The ids that changed since the last call. The first call starts the record."""
        with self._turn:
            changed, self.changed_ids = self.changed_ids or set(), set()
        return changed

    def close(self, *, save: bool = True, first: Callable[[], None] | None = None) -> None:
        """`first` runs after the last write, while searches go on. If it fails, nothing closes."""
        self._closing.set()
        self.wait_for_index()
        with self._turn:
            if self.store.closed:
                return
            try:
                if first:
                    first()
            except BaseException:
                self._closing.clear()
                self._build_if_due()
                raise
            index = self._index.vectors
            if save and len(index) - self._saved_rows > _UNSAVED_SHARE * len(index):
                self._record(self._save(index, self._trained_on), len(index))
            with self._access.write_lock():
                self.store.close()

    def _build_if_due(self) -> None:
        """The caller holds the turn."""
        index = self._index
        large = index.passages > max(self._settings.exact_limit, _GROWTH * self._trained_on)
        due = large or self._half or index.dead > max(_DEAD_SHARE * len(index.vectors), 100)
        idle = self._builder is None and not self._closing.is_set()
        if due and idle and time.monotonic() >= self._retry_at:
            builder = threading.Thread(target=self._rebuild, name="galvan-index", daemon=True)
            builder.start()
            self._builder = builder

    def _rebuild(self) -> None:
        """Build an index beside the one in use, then swap it in."""
        try:
            with self._turn:
                size = self._index.passages
            built = self._build(size)
            trained_on = size if isinstance(built, ApproximateIndex) else 0
            receipt, saved_rows = self._save(built, trained_on), len(built)
            with self.store.reading() as reader:
                catch_up(built, reader)  # most of it, while writers go on
            with self._turn, self.store.reading() as reader:
                catch_up(built, reader)
                with self._access.write_lock():
                    self._index.vectors, self._trained_on, self._half = built, trained_on, False
                self._record(receipt, saved_rows)
        except UnavailableError:
            pass  # closing
        except Exception:
            log.exception("The index of %s could not be rebuilt.", self.store.path)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        _return_free_memory()
        with self._turn:
            self._builder = None
            self._build_if_due()

    def _build(self, size: int) -> ExactIndex:
        vectors.use_threads(self._settings.threads)
        with self.store.reading() as reader:
            if size <= self._settings.exact_limit:
                return ExactIndex(self.store.settings.dimensions)
            lists = ApproximateIndex.lists_for(size)
            sample = reader.sample_vectors(lists * vectors.TRAINING_ROWS_A_LIST)
            return ApproximateIndex.build(sample, lists, self._until_closed(reader.vector_pages()))

    def _until_closed(self, pages: Iterator[vectors.Page]) -> Iterator[vectors.Page]:
        for page in pages:
            _return_free_memory()
            if self._closing.is_set():
                raise UnavailableError("The collection is closing.")
            yield page

    def _save(self, index: ExactIndex, trained_on: int) -> snapshots.Receipt | None:
        """An exact index needs no snapshot: the store gives it back as quickly."""
        try:
            if isinstance(index, ApproximateIndex):
                return snapshots.save(index, self._snapshot, trained_on)
            self._snapshot.unlink(missing_ok=True)
        except (OSError, RuntimeError) as error:
            log.warning("The index %s could not be saved: %s", self._snapshot, error)
        return None

    def _record(self, receipt: snapshots.Receipt | None, rows: int) -> None:
        try:
            with self.store.writing() as writer:
                writer.set_note("snapshot", receipt)
                writer.commit()
            self._saved_rows = rows if receipt else 0
        except GalvanError as error:
            log.warning("The index %s could not be recorded: %s", self._snapshot, error)


def _return_free_memory() -> None:
    """Growing lists leave holes, and an old index a larger one, which glibc would keep."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
