"""Files of an older format or another analysis, opened whole despite kills and full disks."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import orjson
import pytest

from galvan import Database, Document
from galvan.data.documents import Entry
from galvan.indexing.reindexer import reindex
from galvan.search import analysis
from galvan.search.stores.sqlite import checks, migration
from galvan_core.support.errors import AbandonedError, InvalidInputError

RELEASED = Path("tests/compatibility/released/unfinished/data/notes.sqlite")
LONG = "x" * 300
# The second is larger than new metadata may be.
METADATA = [
    {"h": 2**63 + 1, "text": LONG + "a"},
    {"h": 2**63 + 2, "text": LONG + "b", "large": "x" * 2**21},
    {"h": 2**63 + 3, "text": LONG + "c", "k" * 500: list(range(9000))},
]

# Runs a migration, and kills itself just before a given statement that changes something.
KILLED_MIGRATION = """
import os, signal, sqlite3, sys
from galvan.search.stores.sqlite import migration

def migrate_until(path, remaining):
    def count_down(statement):
        nonlocal remaining
        remaining -= not statement.startswith(("SELECT", "INSERT OR IGNORE", "--"))
        if remaining < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA journal_mode = WAL")
    db.set_trace_callback(count_down)
    migration.migrate(db, "notes")

migration.BATCH_DOCUMENTS = 2
for remaining, path in enumerate(sys.argv[1:]):
    if os.fork() == 0:
        migrate_until(path, remaining)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / "old/notes.sqlite"
    path.parent.mkdir()
    shutil.copy(RELEASED, path)
    with closing(sqlite3.connect(path)) as db, db:
        for row, metadata in enumerate(METADATA, start=1):
            query = "UPDATE documents SET id = ?, metadata = ? WHERE row = ?"
            db.execute(query, (f"new{row}", orjson.dumps(metadata), row))
    return path


def contents(path, *tables):
    with closing(sqlite3.connect(path)) as db:
        return [db.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


def migrated(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        migration.migrate(db, "notes")
    return contents(path, "fields", "keywords", "documents", "notes", "pragma_user_version")


def passing(collection, filter_):
    vector = [1] * collection.settings.dimensions
    return sorted(hit.id for hit in collection.search(vector=vector, filter=filter_))


def test_only_the_indexes_change_and_the_filter_index_is_then_exact(old_file, engine):
    documents = "(SELECT row, id, source, digest, title, metadata, text FROM documents)"
    kept = (documents, "passages", "notes WHERE key != 'analysis'")
    before = contents(old_file, *kept)
    with Database(old_file.parent, engine) as database:
        collection = database.collection("notes")
        assert passing(collection, {"h": 2**63 + 2}) == ["new2"]
        assert passing(collection, {"text": {"$gt": LONG + "a"}}) == ["new2", "new3"]
        assert passing(collection, {"k" * 500 + ".8999": 8999}) == ["new3"]
    assert contents(old_file, *kept) == before
    assert contents(old_file, "pragma_user_version") == [[(3,)]]


def test_metadata_past_the_limit_can_be_patched_but_cannot_grow(old_file, engine):
    with Database(old_file.parent, engine) as database:
        collection = database.collection("notes")
        assert collection.patch("new2", {"h": 1}).metadata == METADATA[1] | {"h": 1}
        with pytest.raises(InvalidInputError, match="1,048,576 bytes"):
            collection.patch("new2", {"more": 1})


def test_a_key_that_was_patched_in_format_1_survives_reindexing_and_indexing(tmp_path, engine):
    with closing(sqlite3.connect(shutil.copy(RELEASED, tmp_path))) as db, db:
        db.execute("DELETE FROM documents WHERE row > 1")
        db.execute("DELETE FROM passages WHERE document > 1")
        db.execute("UPDATE documents SET text = 'cat', metadata = ?", [b'{"hidden":1,"n":1}'])
    with Database(tmp_path, engine) as database:
        reindex(database, "notes", engine.embedder().name)
        collection = database.collection("notes")
        (stored,) = collection.store.scan(0, 1)
        collection.patch(stored.id, {"later": 1})
        row = Document(id=stored.id, title=stored.title, text=stored.text, metadata={"n": 2})
        entry = replace(Entry.of(row, 0), source=stored.source)
        assert collection.write([entry]).updated == 1
        assert collection.get(stored.id).metadata == {"hidden": 1, "later": 1, "n": 2}
        assert collection.write([entry]).unchanged == 1


def test_a_backup_of_format_1_is_checked_and_stays_as_it_was(old_file, tmp_path):
    checks.back_up(old_file, tmp_path / "backup.sqlite")
    tables = ("documents", "sqlite_schema", "pragma_user_version")
    assert contents(tmp_path / "backup.sqlite", *tables) == contents(old_file, *tables)


def test_a_kill_before_any_statement_loses_nothing(old_file, tmp_path):
    with closing(sqlite3.connect(old_file)) as db, db:
        db.execute("DELETE FROM documents WHERE row IN (2, 3) OR row > 7")
    paths = [shutil.copy(old_file, tmp_path / f"{number}.sqlite") for number in range(42)]
    command = [sys.executable, "-c", KILLED_MIGRATION, *paths]
    statuses = subprocess.run(command, capture_output=True, check=True).stdout.split()
    assert int(statuses[18]) == -signal.SIGKILL
    assert int(statuses[-1]) == 0
    expected = migrated(old_file)
    for path in paths:
        assert migrated(path) == expected


def test_a_full_disk_only_pauses_it(old_file, tmp_path, monkeypatch):
    monkeypatch.setattr(migration, "BATCH_DOCUMENTS", 1)
    expected = migrated(shutil.copy(old_file, tmp_path))
    with closing(sqlite3.connect(old_file, isolation_level=None)) as db:
        (pages,) = db.execute("PRAGMA page_count").fetchone()
        failures = []
        for spare in count(step=32):
            db.execute(f"PRAGMA max_page_count = {pages + spare}")
            try:
                migration.migrate(db, "notes")
                break
            except sqlite3.OperationalError as error:
                failures.append(str(error))
    assert set(failures) == {"database or disk is full"}
    assert migrated(old_file) == expected


def test_damaged_metadata_does_not_stop_it(old_file, engine):
    with closing(sqlite3.connect(old_file)) as db, db:
        db.execute("UPDATE documents SET metadata = x'7b00' WHERE row = 2")
    with Database(old_file.parent, engine) as database:
        assert passing(database.collection("notes"), {"h": {"$gt": 0}}) == ["new1", "new3"]


def test_damaged_text_does_not_stop_it(old_file, engine):
    with closing(sqlite3.connect(old_file)) as db, db:
        db.execute("UPDATE documents SET text = CAST(x'ff' AS TEXT) WHERE row = 1")
        db.execute("UPDATE documents SET text = 'ΚΑΛΗ ΜΕΡΑ' WHERE row = 2")
    with Database(old_file.parent, engine) as database:
        hits = database.collection("notes").search("μέρα", mode="keyword", passages=0)
    assert [hit.id for hit in hits] == ["new2"]


def test_another_analysis_builds_the_keywords_again(engine, tmp_path, monkeypatch):
    def interrupt():
        if contents(path, "keywords") != [[]]:
            raise AbandonedError("The caller left.")

    path = tmp_path / "c.sqlite"
    with Database(tmp_path, engine) as database:
        collection = database.create("c", dimensions=1, language="de")
        collection.upsert(Document(id=id_, text="Häuser", vector=[1]) for id_ in "abc")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE keywords SET terms = 'another stem'")

    monkeypatch.setattr(analysis, "VERSION", "a later one")
    monkeypatch.setattr(migration, "BATCH_DOCUMENTS", 1)
    with monkeypatch.context() as patch, Database(tmp_path, engine) as database:
        patch.setattr(migration, "stop_if_abandoned", interrupt)
        with pytest.raises(AbandonedError):
            database.collection("c")
    assert len(contents(path, "keywords")[0]) == 1
    checks.check(path)  # An unfinished index is not damage.
    with Database(tmp_path, engine) as database:
        assert len(database.collection("c").search("Haus")) == 3
