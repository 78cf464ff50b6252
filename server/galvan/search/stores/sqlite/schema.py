"""The tables of a collection's file, and the number of its format."""

from pathlib import Path
from sqlite3 import Connection

from galvan.search.stores.sqlite import field_index, fts
from galvan_core.support.errors import ConflictError

FORMAT = 3
APPLICATION_ID = 0x47414C56  # "GALV"

ADDED_COLUMNS = (
    "outline BLOB",
    "patched_keys BLOB",
    "patches_complete INTEGER NOT NULL DEFAULT 0",
)
"""The columns of `documents` that format 1 lacks."""

# AUTOINCREMENT never reuses a row, so a row in an old index is either still right or deleted.
_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE documents (
    row INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    source TEXT,
    digest BLOB NOT NULL,
    title TEXT,
    metadata BLOB NOT NULL,
    text TEXT NOT NULL,
    {",".join(ADDED_COLUMNS)}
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
{";".join(field_index.CREATE_STATEMENTS)};
{fts.CREATE_TABLE};
"""


def create_tables(db: Connection) -> None:
    """Begin a transaction that makes the tables. The caller commits it."""
    db.executescript(_SCHEMA)


def add_columns(db: Connection, version: int) -> None:
    """Give an older file the columns of this format. SQLite rewrites no row for that."""
    if version < 2:
        for column in ADDED_COLUMNS:
            db.execute(f"ALTER TABLE documents ADD COLUMN {column}")


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise ConflictError(
            f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade Galvan."
        )
