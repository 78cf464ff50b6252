"""Sorted pages and counted values, by each of the ways in which the store finds them."""

import numpy as np
import pytest

from galvan import Document
from galvan.search.filters import parse
from galvan.search.stores.sqlite import columns, field_index, field_values, masks, ordering
from galvan_core.support.errors import InvalidInputError
from tests.search import brute_force_listing
from tests.search.brute_force import PlainText
from tests.search.brute_force_listing import Model, rank, ranks


@pytest.fixture
def collection(database):
    return database.create("c", dimensions=1)


@pytest.fixture(params=["small", "large", "many keys"])
def size(request, monkeypatch):
    if request.param == "small":
        return
    monkeypatch.setattr(field_values, "FEW_DOCUMENTS", 2)
    monkeypatch.setattr(ordering, "SECTION_SIZE", 2)
    monkeypatch.setattr(field_index, "PAGE_ROWS", 3)
    monkeypatch.setattr(masks, "BROAD_ROWS", 1)
    monkeypatch.setattr(columns, "BIN_SIZE", 2)
    monkeypatch.setattr(columns, "MAX_EXACT_KEYS", 2)
    monkeypatch.setattr(columns, "MAX_SHARED_VALUES", 3)
    if request.param == "many keys":
        monkeypatch.setattr(columns, "MAX_COUNTED_KEYS", 2)


def count_values(collection, field, filter_, limit):
    local = collection.store.local
    with local.searching() as (db, _):
        index = local.index(db, with_vectors=False)
        documents = index.mask(db, parse(filter_)) if filter_ else np.ones(10**5, np.bool_)
        return index.count_values(db, field, documents, limit)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("seed", range(8))
def test_pages_and_patches_agree_with_brute_force(collection, seed):
    brute_force_listing.check_collection(collection, seed)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("seed", range(8))
def test_counts_agree_with_brute_force(collection, seed):
    model = Model(collection, seed, documents=40)
    model.upsert(40)
    for _ in range(12):
        filter_ = model.random.choice([None, model.any_filter()])
        field = model.random.choice(["a", "b", "a.b", "$title"])
        limit = model.random.choice([1, 2, 3, 100])
        counted = count_values(collection, field, filter_, limit)
        expected = brute_force_listing.commonest(model.passing(filter_), field, limit)
        kind = PlainText if field == "$title" else lambda value: value
        assert [(rank(kind(value)), count) for value, count in counted] == expected
        model.write()


def test_documents_have_equal_keys_only_for_equal_values(collection):
    model = Model(collection, seed=3, documents=60)
    model.upsert(90)
    with collection.store.local.reading() as db:
        found = field_values.keys_of_documents(db, "a", range(100))
    pairs = set()
    for stored in collection.store.scan(0, 100):
        expected = sorted(ranks(model.stored[stored.id], "a"))
        pairs.update(zip(found.get(stored.key, []), expected, strict=True))
    assert len(pairs) == len(dict(pairs)) == len({value for _, value in pairs}) > 5


def test_more_keys_than_two_bytes_can_number_are_counted(collection, monkeypatch):
    monkeypatch.setattr(field_values, "FEW_DOCUMENTS", 0)
    lists = [[*range(start, start + 17_000), 99_999] for start in (0, 16_999)]
    collection.upsert(Document(metadata={"a": values}, vector=[1]) for values in lists)
    assert count_values(collection, "a", None, 3) == [(16_999, 2), (99_999, 2), (0, 1)]


def test_a_position_that_the_index_leaves_out_is_refused(collection):
    collection.upsert([Document(metadata={"a": list(range(40))}, vector=[1])])
    assert count_values(collection, "a.31", None, 3) == [(31, 1)]
    with pytest.raises(InvalidInputError, match="position from 32 on"):
        collection.list(sort="a.32")
