"""What a retriever must do for facets, groups and thresholds."""

import numpy as np
import pytest

from galvan.search import filters
from galvan.search.stores.records import Match
from galvan.search.stores.sqlite import index
from tests.search.stores.entries import direction, embed, entry


@pytest.fixture
def clock(store, monkeypatch):
    """A document every six degrees. One in five also has a word, which points at zero."""
    monkeypatch.setattr(index, "_FIRST_RANGE_DEPTH", 2)
    entries = []
    for degrees in range(0, 360, 6):
        text = f"{degrees} cat" if degrees % 30 == 0 else str(degrees)
        entries.append(entry(str(degrees), text, half=degrees // 180, tags=["all", degrees % 12]))
    store.upsert(entries, embed)
    store.wait_for_index()
    store.delete(["90", "96"])
    return store


def keys_of(retriever):
    return [position.key for position in retriever.in_order(None, None, 100)]


def angles(retriever):
    return [int(document.id) for document in retriever.documents(keys_of(retriever))]


def test_narrowing_keeps_the_filter_and_leaves_the_first_retriever_as_it_was(clock):
    near = (direction(180), np.cos(np.radians(20)))
    with clock.retrieve(filters.parse({"half": 0})) as retriever:
        with_cat = retriever.narrowed(Match(terms=["cat", "dog"]))
        assert angles(with_cat) == [0, 30, 60, 120, 150]
        assert angles(retriever.narrowed(Match(near=near))) == [162, 168, 174]
        either = retriever.narrowed(Match(terms=["cat"], near=near))
        assert angles(either.narrowed(filters.parse({"tags": 6}))) == [30, 150, 162, 174]
        assert retriever.narrowed(Match()).count() == 0
        assert with_cat.among(keys_of(retriever)) == keys_of(with_cat)
        assert retriever.count() == 28


def test_nearness_counts_any_passage_and_no_deleted_document(clock):
    with clock.retrieve(None) as retriever:
        assert retriever.narrowed(Match(near=(direction(0), -1))).count() == 58
        near_zero = retriever.narrowed(Match(near=(direction(0), 0.999)))
        assert angles(near_zero) == [angle for angle in range(0, 360, 30) if angle != 90]


def test_values_are_counted_and_given_as_the_keys_of_a_filter(clock):
    with clock.retrieve(None) as retriever:
        assert retriever.count_values("tags", 2) == [("all", 58), (0, 29)]
        with_cat = retriever.narrowed(Match(terms=["cat"]))
        assert with_cat.count_values("half", 9) == [(1, 6), (0, 5)]
        first = keys_of(retriever)[0]
        assert retriever.values("absent", [first]) == {}
        values = retriever.values("tags", [first])[first]
        assert set(values) == filters.parse({"tags": {"$in": ["all", 0]}}).keys
