"""A collection's SQLite file: its format, its connections, and what its failures mean."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from galvan.search.settings import CollectionSettings
from galvan.search.stores.sqlite import reads, schema
from galvan.search.stores.sqlite.transaction import Transaction
from galvan_core.support.errors import ConflictError, StorageError, UnavailableError
from galvan_core.support.files import replacing, sync

_MAX_IDLE_READERS = 8

_WRITER_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 67108864;
PRAGMA cache_size = -65536;
"""


class CollectionFile:
    """One connection writes and checkpoints. With two, SQLite before 3.51.3 can corrupt the WAL."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.closed = False
        self._idle_readers: list[sqlite3.Connection] = []
        _check_header(path)
        with self.reading() as db:
            # The WAL may hold a newer format number than the header does.
            schema.check_format(path, db.execute("PRAGMA user_version").fetchall()[0][0])
            self.settings = CollectionSettings.model_validate(reads.file_metadata(db, "settings"))
        with _storage_errors(path):
            self._writer = _connect(path, "rw")
            self._writer.executescript(_WRITER_PRAGMAS)

    @property
    def size(self) -> int:
        paths = [self.path, *_side_files(self.path)]
        return sum(path.stat().st_size for path in paths if path.exists())

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        self._check_open()
        with _storage_errors(self.path):
            try:
                db = self._idle_readers.pop()
            except IndexError:
                db = _connect(self.path, "ro")
            try:
                yield db
            finally:
                if len(self._idle_readers) < _MAX_IDLE_READERS:
                    self._idle_readers.append(db)
                else:
                    db.close()

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Begin a transaction, which is undone unless committed. Callers must take turns."""
        self._check_open()
        with _storage_errors(self.path):
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield Transaction(self._writer)
            finally:
                self._writer.rollback()

    def checkpoint(self) -> None:
        """Empty the WAL into the file. Closing does not do so while a backup is reading."""
        with _storage_errors(self.path):
            is_blocked = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if is_blocked:
            raise ConflictError(f"Another process is reading {self.path}. Try again when it ends.")

    def close(self) -> None:
        self.closed = True
        while self._idle_readers:
            self._idle_readers.pop().close()
        self._writer.close()  # The last connection to close makes the checkpoint.

    def _check_open(self) -> None:
        if self.closed:
            raise UnavailableError(f"The collection {self.path.stem} has just been closed.")


def create(path: Path, settings: CollectionSettings) -> None:
    with _storage_errors(path), replacing(path) as draft, closing(_connect(draft, "rwc")) as db:
        db.execute("PRAGMA journal_mode = MEMORY")
        schema.create_tables(db, settings)
        transaction = Transaction(db)
        transaction.set_file_metadata("settings", settings.model_dump())
        transaction.commit()


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _remove_side_files(path)
    sync(path.parent)


def move(path: Path, target: Path) -> None:
    """Replace one file with another. Both must have been checkpointed and closed."""
    with _storage_errors(target):
        _remove_side_files(target)
        path.replace(target)
        sync(target.parent)
        if snapshot_path(path).exists():
            snapshot_path(path).replace(snapshot_path(target))


def copy(path: Path, out: Path) -> None:
    """Copy one committed state of a file, which another process may be writing."""
    if out.exists():
        raise ConflictError(f"{out} exists. Choose another name.")
    with (
        _storage_errors(out),
        replacing(out) as draft,
        closing(_connect(path, "ro")) as original,
        closing(_connect(draft, "rwc")) as backup,
    ):
        original.backup(backup)
        backup.execute("PRAGMA journal_mode = DELETE")  # A backup is one file, with no WAL.
        (verdict,) = backup.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise StorageError(f"{path} is damaged ({verdict}). No backup was written.")


def snapshot_path(path: Path) -> Path:
    return path.with_suffix(".faiss")


def _side_files(path: Path) -> list[Path]:
    return [Path(f"{path}-wal"), Path(f"{path}-shm"), snapshot_path(path)]


def _remove_side_files(path: Path) -> None:
    for side_file in _side_files(path):
        side_file.unlink(missing_ok=True)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False)


def _check_header(path: Path) -> None:
    """Read the header before SQLite opens the file, so that a foreign file is left untouched."""
    with _storage_errors(path), path.open("rb") as file:
        header = file.read(72)
    is_in_wal_mode = header[18:19] != b"\x01"
    user_version = int.from_bytes(header[60:64])
    application_id = int.from_bytes(header[68:72])
    if application_id != schema.APPLICATION_ID:
        raise ConflictError(f"{path} is damaged, or is not a collection. Restore it from a backup.")
    schema.check_format(path, user_version)
    # A new or restored file is not yet in WAL mode. A WAL beside it belongs to an earlier file
    # of that name, and SQLite would apply it.
    if not is_in_wal_mode:
        _remove_side_files(path)


@contextmanager
def _storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise StorageError(
            f"Cannot read or write {path.name} ({error}), so nothing was changed. "
            "If the disk is full, make room and try again."
        ) from error
    except sqlite3.DatabaseError as error:
        # SQLite reports corruption as this very class. Its other subclasses are our own faults.
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise StorageError(
            f"{path.name} is damaged ({error}). Restore it from a backup."
        ) from error
