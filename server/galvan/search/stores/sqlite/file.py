"""A collection's SQLite file and its connections, which are open only while it is in use."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search import analysis
from galvan.search.settings import CollectionSettings
from galvan.search.stores.sqlite import migration, schema
from galvan.search.stores.sqlite.failures import damaged, storage_errors
from galvan.search.stores.sqlite.pool import Pool
from galvan.search.stores.sqlite.transaction import Transaction
from galvan_core.support.errors import ConflictError, UnavailableError
from galvan_core.support.files import replacing, sync

_WRITER_HANDLES = 3  # These are for the file, its WAL and the WAL's index.
_READER_HANDLES = 2
_MAX_SHARE_OF_HANDLES = 0.3  # The readers of one file leave the rest to the other files.
_RETRY_SECONDS = 0.1
_STEPS_BETWEEN_CHECKS = 500_000  # SQLite takes some tens of milliseconds for these.

_WRITER_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 67108864;
PRAGMA cache_size = -16384;
"""


class CollectionFile:
    """One connection writes and checkpoints. With two, SQLite before 3.51.3 can corrupt the WAL.

    A thread must not ask for a connection while it holds one, because it may have to wait.
    """

    def __init__(self, path: Path, handles: Pool) -> None:
        self.path = path
        self.closed = False
        self._handles = handles
        self._changed = threading.Condition(threading.Lock())
        self._writer: sqlite3.Connection | None = None
        # SQLite keeps a closed reader's handle until the file's last connection is closed.
        # Readers therefore stay until then too.
        self._idle_readers: list[sqlite3.Connection] = []
        self._reader_count = 0
        self._signature_when_released: tuple[int, ...] | None = None

    @property
    def size(self) -> int:
        size = 0
        for path in (self.path, *_side_files(self.path)):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._connected():
            db = self._take_reader()
            try:
                _stop_when_abandoned(db)
                yield db
            finally:
                db.rollback()  # This ends a snapshot, if the block took one.
                with self._changed:
                    self._idle_readers.append(db)
                    self._changed.notify()

    @contextmanager
    def writing(self, *, record_ids: bool = False) -> Iterator[Transaction]:
        """Begin a transaction, which is undone unless committed. Callers must take turns."""
        with self._connected() as writer:
            try:
                _stop_when_abandoned(writer)
                writer.execute("BEGIN IMMEDIATE")
                yield Transaction(writer, record_ids=record_ids)
            finally:
                writer.set_progress_handler(None, 0)
                writer.rollback()
                writer.execute("PRAGMA shrink_memory")  # Only a write in progress needs its cache.

    def checkpoint(self) -> None:
        """Empty the WAL into the file. Closing does not do so while a backup is reading."""
        with self._connected() as writer:
            is_blocked = writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if is_blocked:
            raise ConflictError(f"Another process is reading {self.path}. Try again when it ends.")

    def was_replaced(self) -> bool:
        """Return whether the file was changed or removed while it had no connections."""
        with self._changed:
            return self._was_replaced()

    def check_open(self) -> None:
        if self.closed:
            raise UnavailableError(f"The collection {self.path.stem} has just been closed.")

    def close(self) -> None:
        """Refuse new users, and wait for the present ones."""
        self.closed = True
        self._handles.remove(self)

    def release(self) -> None:
        """Close the connections, because the pool wants their handles. The next use opens them."""
        with self._changed:
            if self._writer is None:
                return
            while self._idle_readers:
                self._idle_readers.pop().close()
            self._writer.close()  # The last connection to close makes the checkpoint.
            self._writer = None
            self._signature_when_released = _signature(self.path)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """Keep the connections open for the length of the block, and yield the writer."""
        with self._handles.using(self), storage_errors(self.path):
            self.check_open()
            with self._changed:
                if self._writer is None:
                    self._writer = self._connect()
            yield self._writer

    def _connect(self) -> sqlite3.Connection:
        """Open the writer and one reader. With those, every user can finish."""
        if self._was_replaced():
            raise UnavailableError(
                f"{self.path.name} has been changed by another program. Open it again."
            )
        self._handles.claim(self, _WRITER_HANDLES + _READER_HANDLES)
        _check_header(self.path)
        with ExitStack() as on_failure:
            reader = on_failure.enter_context(closing(connect(self.path, "ro")))
            # The WAL may hold a newer format number than the header does.
            schema.check_format(self.path, reader.execute("PRAGMA user_version").fetchall()[0][0])
            writer = on_failure.enter_context(closing(connect(self.path, "rw")))
            writer.executescript(_WRITER_PRAGMAS)
            migration.migrate(writer, self.path.stem)
            on_failure.pop_all()
        self._idle_readers = [reader]
        self._reader_count = 1
        self._signature_when_released = None
        return writer

    def _take_reader(self) -> sqlite3.Connection:
        with self._changed:
            while not self._idle_readers:
                handles = _WRITER_HANDLES + _READER_HANDLES * (self._reader_count + 1)
                is_fair = handles <= _MAX_SHARE_OF_HANDLES * self._handles.limit
                if is_fair and self._handles.try_claim(self, handles):
                    reader = connect(self.path, "ro")
                    self._reader_count += 1
                    return reader
                stop_if_abandoned()
                self._changed.wait(_RETRY_SECONDS)
            return self._idle_readers.pop()

    def _was_replaced(self) -> bool:
        known = self._signature_when_released
        return known is not None and known != _signature(self.path)


def connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False)


def create(path: Path, settings: CollectionSettings) -> None:
    with storage_errors(path), replacing(path) as draft, closing(connect(draft, "rwc")) as db:
        db.execute("PRAGMA journal_mode = MEMORY")
        schema.create_tables(db)
        transaction = Transaction(db)
        transaction.set_file_metadata("settings", settings.model_dump())
        transaction.set_file_metadata(migration.ANALYSIS_NOTE, analysis.VERSION)
        transaction.commit()


@contextmanager
def unmigrated(path: Path) -> Iterator[sqlite3.Connection]:
    """Connect to a file that is not open, and leave it in its format, since migrating is slow."""
    with storage_errors(path):
        _check_header(path)
        with closing(connect(path, "rw")) as db:  # A read-only one would leave a WAL behind.
            yield db


def remove(path: Path) -> None:
    with storage_errors(path):
        path.unlink(missing_ok=True)
        _remove_side_files(path)
        sync(path.parent)


def move(path: Path, target: Path) -> None:
    """Replace one file with another. Both must have been checkpointed and closed."""
    with storage_errors(target):
        _remove_side_files(target)
        path.replace(target)
        sync(target.parent)
        if snapshot_path(path).exists():
            snapshot_path(path).replace(snapshot_path(target))


def snapshot_path(path: Path) -> Path:
    return path.with_suffix(".faiss")


def check_identity(path: Path, application_id: int, version: int) -> None:
    if application_id != schema.APPLICATION_ID:
        raise damaged(path, "its file is not a collection")
    schema.check_format(path, version)


def _check_header(path: Path) -> None:
    """Read the header before SQLite opens the file, so that a foreign file is left untouched."""
    with path.open("rb") as file:
        header = file.read(72)
    is_in_wal_mode = header[18:19] != b"\x01"
    user_version = int.from_bytes(header[60:64])
    application_id = int.from_bytes(header[68:72])
    check_identity(path, application_id, user_version)
    # A new or restored file is not yet in WAL mode. A WAL beside it belongs to an earlier file
    # of that name, and SQLite would apply it.
    if not is_in_wal_mode:
        _remove_side_files(path)


def _stop_when_abandoned(db: sqlite3.Connection) -> None:
    """Have SQLite interrupt its statements once the caller has left."""
    if threading.current_thread() is threading.main_thread():
        db.set_progress_handler(None, 0)  # A handler here would swallow KeyboardInterrupt.
    else:
        db.set_progress_handler(_caller_has_left, _STEPS_BETWEEN_CHECKS)


def _caller_has_left() -> bool:
    return current_caller().left


def _signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _side_files(path: Path) -> list[Path]:
    return [Path(f"{path}-wal"), Path(f"{path}-shm"), snapshot_path(path)]


def _remove_side_files(path: Path) -> None:
    for side_file in _side_files(path):
        side_file.unlink(missing_ok=True)
