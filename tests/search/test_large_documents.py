"""Reads of large documents take memory for what they return, and not for what they pass over."""

import tracemalloc

import numpy as np
import pytest

from galvan import Database, Document
from galvan.engine.caller import Caller
from galvan.engine.memory import MemoryBudget, Reservation
from galvan_core.support.errors import TooLargeError

COUNT = 100
MEGABYTE = 2**20
TEXT = "cat " + "." * 500_000


def direction(number):
    return [np.cos(number / 100), np.sin(number / 100)]


@pytest.fixture(scope="module")
def collection(engine, tmp_path_factory):
    with Database(tmp_path_factory.mktemp("data"), engine) as database:
        collection = database.create("c", dimensions=2)
        collection.upsert(Document(id=str(n), text=TEXT, vector=direction(n)) for n in range(COUNT))
        yield collection


def within(megabytes, work):
    """Do the work with a budget, and check that it allocates no more than the budget."""
    tracemalloc.start()
    try:
        with Caller(memory=Reservation(MemoryBudget(megabytes * MEGABYTE))).calling():
            return work()
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < megabytes * MEGABYTE


@pytest.mark.parametrize("options", [{}, {"text": "cat"}, {"min_score": 0.0}])
def test_skipped_hits_are_not_read(collection, options):
    (hit,) = within(5, lambda: collection.search(vector=[1, 0], k=1, offset=99, **options))
    assert hit.id == "99"
    assert hit.passages[0].text == TEXT


def test_hits_without_their_texts_are_streamed(collection):
    hits = within(12, lambda: collection.search(vector=[1, 0], k=COUNT, passages=0))
    assert [hit.id for hit in hits] == [str(n) for n in range(COUNT)]


def test_a_late_page_reranks_only_its_own_block(collection):
    options = {"vector": [1, 0], "k": 1, "offset": 99, "passages": 0, "rerank": True}
    (hit,) = within(20, lambda: collection.search("cat", **options))
    assert hit.id == "99"


@pytest.mark.parametrize("options", [{}, {"passages": 0, "include": ["text"]}])
def test_hits_beyond_the_budget_are_refused_before_they_are_all_read(collection, options):
    with pytest.raises(TooLargeError):
        within(20, lambda: collection.search(vector=[1, 0], k=COUNT, **options))


def test_pages_end_early_and_hold_every_document_once(collection):
    ids = []
    after = 0
    while after is not None:
        documents, after = within(72, lambda after=after: collection.page(limit=1000, after=after))
        ids += [document.id for document in documents]
    assert ids == [str(n) for n in range(COUNT)]


def test_a_stream_keeps_its_state_while_writers_go_on(database):
    collection = database.create("c", dimensions=2)
    collection.upsert(Document(id=str(n), text=TEXT, vector=direction(n)) for n in range(6))
    with collection.store.retrieve(None) as retriever:
        documents = retriever.load(list(retriever.by_keywords({"cat": 1}, 9)))
        retriever.release()
        assert collection.delete([str(n) for n in range(6)]) == 6
        assert [document.text for document, _ in documents] == [TEXT] * 6
    assert collection.search("cat") == []
