"""The vector index: exact and approximate, under filters, deletes, rebuilds and damage."""

import shutil
import threading

import faiss
import numpy as np
import pytest

from galvan import Database, Document
from galvan.search import IndexSettings
from galvan.search.stores.sqlite.folder import back_up
from galvan.search.stores.sqlite.vectors import ApproximateIndex
from tests.servers import wait_until

RANDOM = np.random.default_rng(0)
CLUSTERS = RANDOM.normal(size=(40, 16))
VECTORS = CLUSTERS[np.arange(5000) % 40] + 0.5 * RANDOM.normal(size=(5000, 16))
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
QUERIES = CLUSTERS + 0.5 * RANDOM.normal(size=(40, 16))
SMALL = IndexSettings(exact_limit=1000)


def fill(collection, rows, vectors=VECTORS):
    collection.upsert(Document(id=str(n), vector=vectors[n], metadata={"n": n}) for n in rows)


def nearest_ids(collection, vector, **options):
    return [int(hit.id) for hit in collection.search(vector=vector, **options)]


def recall(collection, rows, **options):
    rows = np.array(rows)
    correct = 0
    for query in QUERIES:
        true_neighbours = rows[np.argsort(-VECTORS[rows] @ query)[:10]]
        correct += len(set(nearest_ids(collection, query, **options)) & set(true_neighbours))
    return correct / (len(QUERIES) * min(10, len(rows)))


@pytest.fixture(params=["exact", "approximate"])
def collection(request, engine, tmp_path):
    settings = SMALL if request.param == "approximate" else None
    with Database(tmp_path, engine, index=settings) as database:
        collection = database.create("c", dimensions=16)
        fill(collection, range(5000))
        collection.store.wait_for_index()
        assert collection.describe().index == request.param
        yield collection


def test_recall_with_no_filter_and_with_broad_ones(collection):
    assert recall(collection, range(5000)) >= 0.95
    assert recall(collection, range(2500), filter={"n": {"$lt": 2500}}) >= 0.95
    # These are whole clusters, and most of them are far from the query.
    far = [n for n in range(5000) if n % 40 < 8]
    assert recall(collection, far, filter={"n": {"$in": far}}) >= 0.95


@pytest.mark.parametrize("count", [1, 5, 20])
def test_a_narrow_filter_far_from_the_query_is_scored_exactly(collection, count):
    far = np.argsort(VECTORS @ QUERIES[0])[:count]
    expected = far[::-1][:10].tolist()
    assert nearest_ids(collection, QUERIES[0], filter={"n": {"$in": far.tolist()}}) == expected


def test_after_a_delete_each_other_document_finds_itself(collection):
    collection.delete(["0"])
    assert 0 not in nearest_ids(collection, VECTORS[0])
    assert [nearest_ids(collection, VECTORS[n], k=1)[0] for n in range(1, 20)] == list(range(1, 20))


def test_results_are_never_short(collection):
    assert len(nearest_ids(collection, QUERIES[0], k=6000)) == 5000
    collection.delete(list(map(str, np.argsort(-VECTORS @ QUERIES[0])[:1200])))
    assert len(nearest_ids(collection, QUERIES[0])) == 10


def test_many_deletes_are_compacted(collection):
    assert len(nearest_ids(collection, QUERIES[0])) == 10
    collection.delete(filter={"n": {"$gte": 2000}})
    collection.store.wait_for_index()
    assert len(collection.store.local.cache.vectors) == 2000
    assert recall(collection, range(2000)) >= 0.95


def test_searches_and_writes_go_on_while_an_index_is_built(engine, tmp_path, monkeypatch):
    gate = threading.Event()
    build = ApproximateIndex.build
    threads = []

    def gated(*arguments):
        built = build(*arguments)
        threads.append(faiss.omp_get_max_threads())
        gate.wait()
        return built

    monkeypatch.setattr(ApproximateIndex, "build", gated)
    with Database(tmp_path, engine, index=IndexSettings(exact_limit=1000, threads=3)) as database:
        collection = database.create("c", dimensions=16)
        fill(collection, range(1500))
        wait_until(lambda: threads)
        fill(collection, range(1500, 1600))
        collection.delete(["7"])
        description = collection.describe()
        ids_while_building = nearest_ids(collection, VECTORS[1550], k=1)
        gate.set()
        collection.store.wait_for_index()
        assert description.index == "exact"
        assert description.building
        assert ids_while_building == [1550]
        assert collection.describe().index == "approximate"
        assert threads == [3]
        assert nearest_ids(collection, VECTORS[1550], k=1) == [1550]
        assert 7 not in nearest_ids(collection, VECTORS[7])


def zero_a_page(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


DAMAGE = {
    "none": lambda path: None,
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "zeroed": zero_a_page,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_snapshot_loses_nothing(engine, tmp_path, caplog, damage):
    with Database(tmp_path, engine, index=SMALL) as database:
        collection = database.create("c", dimensions=16)
        fill(collection, range(2000))
        collection.store.wait_for_index()
        fill(collection, [2000])  # This one is not in the snapshot.
        collection.delete(["0"])
    DAMAGE[damage](tmp_path / "c.faiss")
    with Database(tmp_path, engine, index=SMALL) as database:
        collection = database.collection("c")
        assert [nearest_ids(collection, VECTORS[n], k=1)[0] for n in range(1, 2001)] == [
            *range(1, 2001)
        ]
        assert 0 not in nearest_ids(collection, VECTORS[0])
        assert ("built again" in caplog.text) == (damage != "none")
        collection.store.wait_for_index()
        assert collection.describe().index == "approximate"


def test_a_snapshot_from_after_a_restored_backup_is_not_trusted(engine, tmp_path):
    with Database(tmp_path, engine, index=SMALL) as database:
        collection = database.create("c", dimensions=16)
        fill(collection, range(1100))
        collection.store.wait_for_index()
        back_up(tmp_path, "c", tmp_path / "backup")
        fill(collection, range(1100, 1500), -VECTORS)
    shutil.move(tmp_path / "backup", tmp_path / "c.sqlite")
    with Database(tmp_path, engine, index=SMALL) as database:
        fill(database.collection("c"), range(1100, 1500))
        assert nearest_ids(database.collection("c"), VECTORS[1300], k=1) == [1300]
