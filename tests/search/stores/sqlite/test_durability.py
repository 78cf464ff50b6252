import resource
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from galvan import Database, Document
from galvan.search.stores.sqlite.folder import back_up
from galvan_core.support.errors import ConflictError, StorageError, UnavailableError
from tests.crashes import survive
from tests.servers import galvan, serving_process


@pytest.mark.slow
def test_nothing_is_lost_or_resurrected_by_sigkill(tmp_path):
    assert survive(tmp_path, rounds=4)["acknowledged"] > 0


def batch(name, count=20):
    return [Document(id=f"{name}{n}", text="word " * 2000, vector=[1, n]) for n in range(count)]


@pytest.fixture
def writing_connections(monkeypatch):
    """The connections through which collections are written, so that a test can limit them."""
    connections = []
    connect = sqlite3.connect

    def recording_connect(uri, /, **options):
        connection = connect(uri, **options)
        if uri.endswith("mode=rw"):
            connections.append(connection)
        return connection

    monkeypatch.setattr(sqlite3, "connect", recording_connect)
    return connections


def test_a_full_file_stores_none_of_a_request(database, writing_connections):
    collection = database.create("c", dimensions=2)
    collection.upsert(batch("old"))
    (db,) = writing_connections
    (page_count,) = db.execute("PRAGMA page_count").fetchone()
    db.execute(f"PRAGMA max_page_count = {page_count + 10}")
    with pytest.raises(StorageError, match="disk is full"):
        collection.upsert([Document(id="old0", text="changed", vector=[0, 1]), *batch("new")])
    assert collection.get("old0").text.startswith("word")
    assert len(collection.search(vector=[1, 1], k=99)) == len(collection.page()[0]) == 20
    db.execute("PRAGMA max_page_count = 100000")
    assert collection.upsert(batch("new")).added == 20
    assert len(collection.search(vector=[1, 1], k=99)) == 40


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.slow
def test_a_full_disk_is_507_then_recovery_and_a_second_process_is_refused(
    tmp_path, embedder_folder
):
    def upsert(name):
        documents = [vars(document) for document in batch(name)]
        return http.post("/v1/collections/c/documents", json={"documents": documents})

    flags = ["--model", embedder_folder, "--data", tmp_path, "--no-token-ids"]
    with serving_process(*flags) as (process, http):
        http.put("/v1/collections/c", json={"dimensions": 2})
        assert upsert("a").status_code == 200
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
        refused = upsert("b")
        assert refused.status_code == 507
        assert "make room" in refused.text
        search = {"vector": [1, 1], "k": 99}
        assert len(http.post("/v1/collections/c/search", json=search).json()["hits"]) == 20
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert upsert("c").status_code == 200
        second = galvan("serve", "--port", 0, *flags)
        assert second.returncode == 1
        assert "Another process" in second.stderr
    with serving_process(*flags) as (_, http):
        hits = http.post("/v1/collections/c/search", json=search).json()["hits"]
    assert {hit["id"] for hit in hits} == {document.id for document in batch("a") + batch("c")}


def test_searches_and_backups_see_whole_requests(database, engine, tmp_path):
    collection = database.create("c", dimensions=2)

    def write():
        for version in range(60):
            collection.upsert(
                Document(id=str(n), text=f"v{version}", vector=[1, version]) for n in range(30)
            )

    collection.upsert(Document(id=str(n), vector=[1, 1]) for n in range(30))
    (tmp_path / "backups").mkdir()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        for number in range(5):
            back_up(database.folder, "c", tmp_path / f"backups/{number}.sqlite")
        while not writing.done():
            hits = collection.search(vector=[1, 1], k=99)
            assert len(hits) == 30
            assert len({(hit.passages[0].text, hit.score) for hit in hits}) == 1
        writing.result()
    with Database(tmp_path / "backups", engine) as restored:
        for name in "01234":
            hits = restored.collection(name).search(vector=[1, 1], k=99)
            assert len(hits) == 30
            assert len({hit.passages[0].text for hit in hits}) == 1


def test_a_newer_or_foreign_file_is_refused_untouched(engine, tmp_path):
    with Database(tmp_path, engine) as database:
        database.create("newer").upsert([Document(text="cat")])
    for name, statement in [
        ("newer", "PRAGMA user_version = 99"),
        ("foreign", "CREATE TABLE t (x)"),
    ]:
        with closing(sqlite3.connect(tmp_path / f"{name}.sqlite")) as db:
            db.execute(statement)
    with Database(tmp_path, engine) as database:
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        with pytest.raises(ConflictError, match="Upgrade Galvan"):
            database.create("newer")
        with pytest.raises(ConflictError, match="not a collection"):
            database.create("foreign")
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_restored_backup_ignores_the_wal_that_a_crash_left(database, engine, tmp_path):
    collection = database.create("c", dimensions=2)
    collection.upsert(batch("a"))
    (tmp_path / "restored").mkdir()
    back_up(database.folder, "c", tmp_path / "restored/c.sqlite")
    collection.delete([document.id for document in batch("a", 15)])
    shutil.copy(database.folder / "c.sqlite-wal", tmp_path / "restored")
    with Database(tmp_path / "restored", engine) as restored:
        assert restored.collection("c").describe().documents == 20
    with pytest.raises(UnavailableError):
        restored.collection("c")  # It no longer owns the folder.
