"""Many collections share few file handles, little memory and two building threads."""

import os
import random
import resource
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from galvan import Database, Document
from galvan.engine.caller import Caller
from galvan.search import IndexSettings
from galvan.search.stores.sqlite import resources
from galvan.search.stores.sqlite.folder import back_up
from galvan.search.stores.sqlite.vectors import ApproximateIndex
from galvan_core.support.errors import (
    AbandonedError,
    OverloadedError,
    TooLargeError,
    UnavailableError,
)
from tests.servers import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts handles in /proc")
HANDLES = 25


@pytest.fixture(autouse=True)
def _few_handles(monkeypatch):
    monkeypatch.setattr(resources, "collection_handles", lambda: HANDLES)


def handles_of_collections(folder):
    targets = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return sum(target.startswith(str(folder)) and ".sqlite" in target for target in targets)


def make_others(database):
    """Use enough other collections to close every earlier one."""
    for number in range(HANDLES):
        database.create(f"other-{number}", dimensions=2).page()


def random_documents(count, dimensions, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, dimensions))
    return [Document(id=f"{seed}-{row}", vector=vector) for row, vector in enumerate(vectors)]


def test_held_collections_keep_working_while_threads_close_each_others(database):
    collections = [database.create(f"c{number}", dimensions=2) for number in range(12)]

    def work(seed):
        written = []
        for step, collection in enumerate(random.Random(seed).choices(collections, k=25)):
            id_ = f"{seed}-{step}"
            collection.upsert([Document(id=id_, vector=[1, step], metadata={"id": id_})])
            assert [hit.id for hit in collection.search(vector=[1, 0], filter={"id": id_})] == [id_]
            written.append((collection.name, id_))
        return written

    with ThreadPoolExecutor(16) as threads:
        written = [pair for pairs in threads.map(work, range(16)) for pair in pairs]
    assert 0 < handles_of_collections(database.folder) <= HANDLES
    stored = [(each.name, document.id) for each in collections for document in each.page()[0]]
    assert sorted(stored) == sorted(written)
    assert sum(collection.describe().documents for collection in collections) == len(written)
    assert database.collection("c0") is collections[0]


def test_many_readers_of_one_collection_leave_handles_for_the_others(database):
    collection = database.create("c", dimensions=2)
    collection.upsert(random_documents(2000, 2))
    with ThreadPoolExecutor(40) as threads:
        pages = threads.map(lambda _: len(collection.page(limit=1000)[0]), range(40))
        assert set(pages) == {1000}
    assert handles_of_collections(database.folder) <= HANDLES // 3


def test_closing_a_file_keeps_its_index_and_describing_loads_none(engine, tmp_path):
    with Database(tmp_path, engine) as database:
        database.create("c", dimensions=2).upsert([Document(id="a", text="cat", vector=[1, 0])])
    with Database(tmp_path, engine) as database:
        collection = database.collection("c")
        cache = collection.store.local.cache
        assert collection.describe().passages == 1
        assert collection.search("cat")[0].id == collection.get("a").id
        assert cache.vectors is None
        collection.search(vector=[1, 0])
        vectors = cache.vectors
        make_others(database)
        assert not (tmp_path / "c.sqlite-wal").exists()
        assert collection.search(vector=[1, 0])[0].id == "a"
        assert cache.vectors is vectors


def test_a_file_that_is_replaced_while_closed_does_not_meet_its_old_index(database, tmp_path):
    collection = database.create("c", dimensions=2)
    collection.upsert([Document(id="kept", vector=[1, 0])])
    back_up(database.folder, "c", tmp_path / "backup")
    collection.upsert([Document(id="lost", vector=[0, 1])])
    assert collection.search(vector=[0, 1])[0].id == "lost"
    make_others(database)
    shutil.move(tmp_path / "backup", database.folder / "c.sqlite")
    with pytest.raises(UnavailableError, match="changed by another program"):
        collection.search(vector=[0, 1])
    assert [hit.id for hit in database.collection("c").search(vector=[0, 1])] == ["kept"]


def test_running_out_of_handles_is_named_and_passes(database):
    collection = database.create("c", dimensions=2)
    make_others(database)
    for number in range(HANDLES):
        database.delete(f"other-{number}")  # Now closing them cannot free any handles.
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        lowest_free = os.open(os.devnull, os.O_RDONLY)
        os.close(lowest_free)
        # With one handle, the failure is SQLite's and not Python's.
        for spare in (0, 1):
            resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + spare, limits[1]))
            with pytest.raises(OverloadedError, match="run out of file handles") as raised:
                collection.page()
            assert "disk" not in str(raised.value)
    assert collection.upsert([Document(vector=[1, 0])]).added == 1


def test_idle_indexes_make_room_and_follow_the_writes_that_they_missed(engine, tmp_path):
    with Database(tmp_path, engine, index=IndexSettings(memory_mb=1)) as database:
        collections = [database.create(f"c{number}", dimensions=256) for number in range(4)]
        for seed in range(12):
            collection = collections[seed % 4]
            documents = random_documents(100, 256, seed)
            collection.upsert(documents)
            collection.delete([documents[1].id])
            assert collection.search(vector=documents[0].vector)[0].id == documents[0].id
            assert collection.search(vector=documents[1].vector)[0].id != documents[1].id
        assert sum(each.store.local.cache.vectors is not None for each in collections) == 1


def test_an_index_that_cannot_fit_is_refused_and_the_rest_works(engine, tmp_path):
    documents = random_documents(1000, 256)
    with Database(tmp_path, engine) as database:
        database.create("c", dimensions=256).upsert(documents)
    with Database(tmp_path, engine, index=IndexSettings(memory_mb=1)) as database:
        collection = database.collection("c")
        with pytest.raises(TooLargeError, match=r"index of c needs 3 MB.*--index-memory-mb"):
            collection.search(vector=documents[0].vector)
        with pytest.raises(TooLargeError, match="--index-memory-mb"):
            collection.upsert(random_documents(1, 256, seed=1))
        assert len(collection.page(limit=2000)[0]) == 1000
        collection.delete([document.id for document in documents[400:]])
        assert collection.search(vector=documents[0].vector)[0].id == documents[0].id


def test_indexes_are_built_two_at_a_time(engine, tmp_path, monkeypatch):
    gate = threading.Event()
    build = ApproximateIndex.build
    builders = []

    def gated(*arguments):
        builders.append(threading.current_thread())
        gate.wait()
        return build(*arguments)

    monkeypatch.setattr(ApproximateIndex, "build", gated)
    with Database(tmp_path, engine, index=IndexSettings(exact_limit=20)) as database:
        collections = [database.create(f"c{number}", dimensions=4) for number in range(6)]
        for collection in collections:
            collection.upsert(random_documents(40, 4))
        wait_until(lambda: len(builders) >= 2)
        database.delete("c5")  # This does not wait for the builds ahead of its own.
        gate.set()
        for collection in collections[:5]:
            collection.store.wait_for_index()
            assert collection.describe().index == "approximate"
    assert len(builders) == 5
    assert len(set(builders)) == 2


def test_a_search_does_not_wait_for_memory_that_its_own_index_build_holds(
    engine, tmp_path, monkeypatch
):
    started, gate = threading.Event(), threading.Event()
    build = ApproximateIndex.build

    def gated(*arguments):
        started.set()
        gate.wait()
        return build(*arguments)

    monkeypatch.setattr(ApproximateIndex, "build", gated)
    documents = random_documents(400, 256)
    settings = IndexSettings(exact_limit=20, memory_mb=1)
    with Database(tmp_path, engine, index=settings) as database:
        collection = database.create("c", dimensions=256)
        collection.upsert(documents)
        assert started.wait(60)
        # The build could not end while the search waited, since it needs the search's locks.
        try:
            with pytest.raises(OverloadedError, match="c is being built"):
                collection.search(vector=documents[0].vector)
        finally:
            gate.set()
        collection.store.wait_for_index()
        assert collection.search(vector=documents[0].vector)[0].id == documents[0].id


def test_a_statement_stops_when_its_caller_leaves(database):
    store = database.create("c", dimensions=2).store
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    caller = Caller()

    def read():
        with caller.calling(), store.local.reading() as db:
            threading.Timer(0.05, caller.leave).start()
            db.execute(endless).fetchall()

    with ThreadPoolExecutor(1) as thread, pytest.raises(AbandonedError):
        thread.submit(read).result()
    assert store.scan(0, 1) == []


def test_a_write_whose_caller_has_left_changes_nothing(database):
    collection = database.create("c", dimensions=2)
    collection.upsert([Document(id="a", vector=[1, 0], metadata={"n": 1})])
    with Caller(left=True).calling(), pytest.raises(AbandonedError):
        collection.delete(filter={"n": 1})
    assert collection.get("a").id == "a"
