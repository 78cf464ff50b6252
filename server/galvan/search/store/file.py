"""The file itself: its format, its connections, and what its failures mean."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from galvan.search.settings import Settings
from galvan.search.store.reader import Reader
from galvan.search.store.writer import Writer
from galvan_core.support.errors import ConflictError, StorageError, UnavailableError
from galvan_core.support.files import replacing, sync

FORMAT = 1
_APPLICATION_ID = 0x47414C56  # "GALV"
_IDLE_READERS = 8
# AUTOINCREMENT never reuses a row, so a row in an old index can only be live or gone.
_SCHEMA = """
PRAGMA page_size = 8192;
PRAGMA application_id = {application};
PRAGMA user_version = {format};
BEGIN;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE documents (
    row INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    source TEXT,
    digest BLOB NOT NULL,
    title TEXT,
    metadata BLOB NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX documents_by_source ON documents (source) WHERE source IS NOT NULL;
CREATE TABLE passages (
    row INTEGER PRIMARY KEY AUTOINCREMENT,
    document INTEGER NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX passages_by_document ON passages (document);
CREATE TABLE fields (
    path TEXT, kind INTEGER, value, document INTEGER, PRIMARY KEY (path, kind, value, document)
) WITHOUT ROWID;
CREATE INDEX fields_by_document ON fields (document);
CREATE VIRTUAL TABLE keywords USING fts5 (text, tokenize = "{tokenizer}");
"""


class Store:
    """One connection writes and checkpoints: with two, SQLite before 3.51.3 can corrupt its log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[sqlite3.Connection] = []
        self.closed = False
        _inspect(path)
        with self.reading() as reader:
            _check_format(path, reader.format)  # the log may be ahead of the header
            self.settings = Settings.model_validate(reader.note("settings"))
        with _translated(path):
            self._db = _connect(path, "rw")
            self._db.executescript(
                """
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA fullfsync = ON;
                PRAGMA journal_size_limit = 67108864;
                PRAGMA cache_size = -65536;
                """
            )

    @staticmethod
    def create(path: Path, settings: Settings) -> None:
        names = {"application": _APPLICATION_ID, "tokenizer": settings.keyword_tokenizer}
        with _translated(path), replacing(path) as draft, closing(_connect(draft, "rwc")) as db:
            db.execute("PRAGMA journal_mode = MEMORY")
            db.executescript(_SCHEMA.format(format=FORMAT, **names))
            writer = Writer(db)
            writer.set_note("settings", settings.model_dump())
            writer.commit()

    @staticmethod
    def remove(path: Path) -> None:
        for file in _files(path):
            file.unlink(missing_ok=True)
        sync(path.parent)

    @staticmethod
    def move(path: Path, onto: Path) -> None:
        """Put one closed store in the place of another. Both must have been folded."""
        with _translated(onto):
            for stale in _files(onto)[1:]:
                stale.unlink(missing_ok=True)
            path.replace(onto)
            sync(onto.parent)
            if (snapshot := path.with_suffix(".faiss")).exists():
                snapshot.replace(onto.with_suffix(".faiss"))

    def fold(self) -> None:
        """Empty the log into the file, which closing does not do while a backup is reading."""
        with _translated(self.path):
            if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise ConflictError(f"Another process is reading {self.path}. Try again after it.")

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in _files(self.path) if file.exists())

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        self._check_open()
        with _translated(self.path):
            try:
                db = self._idle.pop()
            except IndexError:
                db = _connect(self.path, "ro")
            try:
                yield Reader(db)
            finally:
                if len(self._idle) < _IDLE_READERS:
                    self._idle.append(db)
                else:
                    db.close()

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """A transaction, undone unless it is committed. The caller sees to it that there is one."""
        self._check_open()
        with _translated(self.path):
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield Writer(self._db)
            finally:
                self._db.rollback()

    def close(self) -> None:
        self.closed = True
        while self._idle:
            self._idle.pop().close()
        self._db.close()  # last, so that it folds the log into the file

    def _check_open(self) -> None:
        if self.closed:
            raise UnavailableError(f"The collection {self.path.stem} has just been closed.")


def back_up(path: Path, out: Path) -> None:
    """Copy one committed state of a collection, which another process may be writing."""
    if out.exists():
        raise ConflictError(f"{out} exists. Choose another name.")
    with (
        _translated(out),
        replacing(out) as draft,
        closing(_connect(path, "ro")) as source,
        closing(_connect(draft, "rwc")) as copy,
    ):
        source.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")  # one file, with no log beside it
        (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise StorageError(f"{path} is damaged ({verdict}). No backup was written.")


def _files(path: Path) -> list[Path]:
    return [path, Path(f"{path}-wal"), Path(f"{path}-shm"), path.with_suffix(".faiss")]


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False)


def _inspect(path: Path) -> None:
    """Before SQLite opens it, so that a file which is not ours to change stays as it is."""
    with _translated(path), path.open("rb") as file:
        header = file.read(72)
    if int.from_bytes(header[68:72]) != _APPLICATION_ID:
        raise ConflictError(f"{path} is damaged, or is not a collection. Restore it from a backup.")
    _check_format(path, int.from_bytes(header[60:64]))
    if header[18] == 1:  # new, or a backup: a log beside it is another file's, and would be applied
        for stale in _files(path)[1:]:
            stale.unlink(missing_ok=True)


def _check_format(path: Path, found: int) -> None:
    if found > FORMAT:
        raise ConflictError(
            f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade Galvan."
        )


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise StorageError(
            f"Cannot read or write {path.name} ({error}), so nothing was changed. "
            "If the disk is full, make room and try again."
        ) from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise StorageError(
            f"{path.name} is damaged ({error}). Restore it from a backup."
        ) from error
