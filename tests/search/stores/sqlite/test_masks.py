"""The filter index and the columns in memory: what they answer, and what they cost."""

import pytest
from cachetools import LRUCache

from galvan import Document
from galvan.engine.caller import Caller
from galvan.engine.memory import MemoryBudget, Reservation
from galvan.search import filters
from galvan.search.stores.sqlite import columns, field_index, masks
from galvan_core.support.errors import AbandonedError, TooLargeError
from tests.search import brute_force


@pytest.fixture
def collection(database):
    return database.create("c", dimensions=1)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(masks, "BROAD_ROWS", 1)
    monkeypatch.setattr(columns, "MAX_EXACT_KEYS", 3)
    monkeypatch.setattr(columns, "BIN_SIZE", 2)
    monkeypatch.setattr(columns, "MAX_CHANGES", 40)
    monkeypatch.setattr(field_index, "PAGE_ROWS", 3)


def store(collection, objects):
    collection.upsert(
        Document(id=str(number), metadata=metadata, vector=[1])
        for number, metadata in enumerate(objects)
    )


def passing(collection, filter_):
    return sorted(int(hit.id) for hit in collection.search(vector=[1], k=100, filter=filter_))


@pytest.mark.parametrize("seed", range(14))
def test_the_index_agrees_with_brute_force(collection, seed):
    brute_force.check_collection(collection, seed)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("seed", range(14, 35))
def test_columns_agree_with_brute_force(collection, seed):
    brute_force.check_collection(collection, seed)


@pytest.mark.usefixtures("as_if_large")
def test_columns_share_one_bounded_cache(database, monkeypatch):
    cache = LRUCache(2000, getsizeof=lambda size: size)
    monkeypatch.setattr(columns, "_cache", cache)
    for name in "cd":
        collection = database.create(name, dimensions=1)
        store(collection, [{f"f{field}": row for field in range(30)} for row in range(10)])
        for field in list(range(30)) * 2:
            for _ in range(2):
                assert passing(collection, {f"f{field}": {"$gte": 7}}) == [7, 8, 9]
    assert 0 < len(cache) < 5
    assert sum(column.nbytes for column in cache) <= 2000


def test_a_filter_claims_its_masks(collection):
    evaluator = masks.FilterEvaluator()
    caller = Caller(memory=Reservation(MemoryBudget(2**20)))
    with caller.calling(), pytest.raises(TooLargeError, match="memory"):
        evaluator.mask(None, filters.parse({"a": 1}), size=500_000)


def test_a_filter_stops_when_its_caller_leaves_or_its_time_is_up(collection, monkeypatch):
    store(collection, [{"a": 1}])
    filter_ = filters.parse({"a": 1})
    with Caller(left=True).calling(), pytest.raises(AbandonedError):
        collection.store.delete_matching(filter_)
    with monkeypatch.context() as patch:
        patch.setattr(masks, "MAX_SECONDS", -1)
        with pytest.raises(TooLargeError, match="may compute for"):
            collection.store.delete_matching(filter_)
    assert passing(collection, {"a": 1}) == [0]
