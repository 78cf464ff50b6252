"""The ids that a read has met."""

import sqlite3
from typing import Self

from galvan_core.support.errors import StorageError


class SeenIds:
    """A set of strings in a temporary file, so that memory stays flat."""

    def __init__(self) -> None:
        # With no name, SQLite makes a file that goes away even if the process is killed.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE seen (id BLOB PRIMARY KEY) WITHOUT ROWID")

    def add(self, id: str) -> bool:
        """False if it was there already."""
        return self._execute("INSERT OR IGNORE INTO seen VALUES (?)", id).rowcount == 1

    def __contains__(self, id: str) -> bool:
        return self._execute("SELECT 1 FROM seen WHERE id = ?", id).fetchone() is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def _execute(self, statement: str, id_: str) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, (id_.encode(errors="surrogatepass"),))
        except sqlite3.OperationalError as error:
            raise StorageError(f"Cannot list ids in the temporary folder: {error}.") from error
