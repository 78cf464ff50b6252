"""Keyword analysis of odd texts takes memory in step with them, and claims it first."""

import tracemalloc

import pytest

from galvan import Document
from galvan.engine.caller import Caller
from galvan.engine.memory import MemoryBudget, Reservation
from galvan.search import Database, analysis
from galvan_core.support.errors import AbandonedError, TooLargeError

pytestmark = pytest.mark.slow

ODD_TEXTS = ["x", ".", "a.", "1,", "a+", "ก", "東", "\u0301\u0316", "㌖", "\ufdfa ", "㎏", "𝐚-"]


@pytest.mark.parametrize("unit", ODD_TEXTS)
def test_what_is_indexed_is_at_most_a_few_times_the_text(unit):
    text = unit * 10_000
    indexed = analysis.indexed_text(None, text, "en")
    assert sum(map(len, indexed)) < 6 * len(text.encode())
    assert max(map(len, indexed.terms.decode().split()), default=0) <= 255


@pytest.mark.parametrize("unit", ODD_TEXTS)
def test_a_caller_that_has_left_is_noticed_within_a_piece(unit):
    caller = Caller()
    turns = iter([False, True])
    caller.give_way = lambda: next(turns) and caller.leave()
    text = unit * 5_000_000
    analysis.indexed_text(None, unit, "en")  # The first use builds ICU's tables.
    tracemalloc.start()
    try:
        with caller.calling(), pytest.raises(AbandonedError):
            analysis.indexed_text(None, text, "en")
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_indexing_and_highlights_claim_their_memory(engine, tmp_path):
    def within(megabytes):
        return Caller(memory=Reservation(MemoryBudget(megabytes * 2**20))).calling()

    document = Document(text="x " * 200_000, vector=[1])
    with Database(tmp_path, engine) as database:
        collection = database.create("c", dimensions=1)
        with within(4), pytest.raises(TooLargeError):
            collection.upsert([document])
        collection.upsert([document])
        with within(16):
            assert collection.search("x")
        with within(16), pytest.raises(TooLargeError):
            collection.search("x", highlight=True)
