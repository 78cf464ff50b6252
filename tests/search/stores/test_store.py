"""The contract of a `Store`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import bm25s
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from galvan.search import filters
from galvan.search.settings import CollectionSettings
from galvan.search.stores.records import Cursor, Progress
from galvan_core.support.errors import InferenceError, InvalidInputError
from tests.models import sentences
from tests.search.stores.entries import direction, embed, entry, scores_by_id, texts_by_id

CURSOR = Cursor(name="run", fingerprint="abc", position=7, progress=Progress(added=5, rejected=2))


def by_vector(store, degrees, k, filter_=None):
    with store.retrieve(filter_ and filters.parse(filter_)) as retriever:
        return scores_by_id(retriever, retriever.by_vector(direction(degrees), k))


def by_keywords(store, words, k, filter_=None):
    with store.retrieve(filter_ and filters.parse(filter_)) as retriever:
        return scores_by_id(retriever, retriever.by_keywords(dict.fromkeys(words, 1.0), k))


def test_an_upsert_counts_its_entries_and_embeds_only_new_text(store):
    store.upsert([entry("same", "a"), entry("text", "b"), entry("metadata", "c")], embed)
    embedded_ids = []

    def recording_embed(entries):
        embedded_ids.extend(item.id for item in entries)
        return embed(entries)

    entries = [entry("same", "a"), entry("text", "x"), entry("metadata", "c", n=1), entry("new")]
    assert store.upsert(entries, recording_embed) == Progress(added=1, updated=2, unchanged=1)
    assert embedded_ids == ["text", "new"]
    assert store.fetch(["metadata", "absent"])[0].as_document().metadata == {"n": 1}
    assert list(by_keywords(store, ["b", "x"], 9)) == ["text"]
    assert by_keywords(store, ["b"], 9) == {}


def test_of_two_entries_with_one_id_the_later_is_kept(store):
    assert store.upsert([entry("a", "first"), entry("a", "second")], embed).added == 1
    assert texts_by_id(store) == {"a": "second"}


@pytest.mark.parametrize("id_", ["", "a/b", "a\x00b", "é\n'%"])
def test_any_string_is_an_id_or_a_text(store, id_):
    store.upsert([entry(id_, id_), entry("a")], embed)
    assert [(document.id, document.text) for document in store.fetch([id_])] == [(id_, id_)]


def test_truncated_and_displaced_documents_are_counted(store):
    store.upsert([entry("a", "cat", source="x"), entry("b", "dog", source="x")], embed)

    def truncating_embed(entries):
        return {id_: replace(new, truncated=True) for id_, new in embed(entries).items()}

    entries = [entry("a", "cat", source="y"), entry("b", "bird", source="y")]
    counts = store.upsert(entries, truncating_embed)
    assert counts == Progress(updated=1, unchanged=1, truncated=1, displaced=1)


def test_a_document_deleted_while_its_batch_is_embedded_is_still_stored(store):
    store.upsert([entry("a", "10")], embed)

    def deleting_embed(entries):
        store.delete(["a"])
        return embed(entries)

    store.upsert([entry("a", "10"), entry("b", "20")], deleting_embed)
    assert list(by_vector(store, 0, 9)) == ["a", "b"]


def test_a_cursor_is_committed_with_its_batch(open_catalog):
    with closing(open_catalog()) as catalog:
        store = catalog.create("c", CollectionSettings.for_vectors(2))
        assert store.cursor("run") is None
        store.upsert([entry("a"), entry("b")], embed, CURSOR)
    with closing(open_catalog()) as catalog:
        store = catalog.open("c")
        assert list(texts_by_id(store)) == ["a", "b"]
        assert store.cursor("run") == replace(CURSOR, progress=Progress(added=7, rejected=2))
        store.delete_cursor("run")
        assert store.cursor("run") is None
    assert CURSOR.progress.added == 5


def test_a_failed_upsert_stores_neither_documents_nor_cursor(store):
    def failing_embed(entries):
        raise InferenceError("The model failed.")

    with pytest.raises(InferenceError):
        store.upsert([entry("a")], failing_embed, CURSOR)
    assert texts_by_id(store) == {}
    assert store.cursor("run") is None


def test_a_scan_keeps_the_order_in_which_documents_were_first_stored(store):
    store.upsert([entry(id_) for id_ in "cabd"], embed)
    store.upsert([entry("c", "changed")], embed)
    store.delete(["a"])
    store.upsert([entry("a")], embed)
    first_page = store.scan(0, 3)
    second_page = store.scan(first_page[-1].key, 3)
    assert [document.id for document in first_page] == ["c", "b", "d"]
    assert [document.id for document in second_page] == ["a"]


def test_a_patch_merges_metadata_and_filters_follow_it(store):
    store.upsert([entry("a", kept=1, removed=2)], embed)
    assert store.patch("a", {"removed": None, "new": 3}).metadata == {"kept": 1, "new": 3}
    assert list(by_vector(store, 0, 9, {"new": 3})) == ["a"]
    assert by_vector(store, 0, 9, {"removed": 2}) == {}
    assert store.patch("absent", {}) is None
    with pytest.raises(InvalidInputError):
        store.patch("a", {"new": float("nan")})
    assert store.fetch(["a"])[0].as_document().metadata == {"kept": 1, "new": 3}


def test_deleting_by_id_by_filter_and_by_source(store):
    store.upsert([entry(id_, "cat", source="x") for id_ in "abc"], embed)
    store.upsert([entry("d", "cat", source="y"), entry("e", "cat", n=1), entry("f", "cat")], embed)
    assert store.delete(["a", "a", "absent"]) == 1
    assert store.delete_matching(filters.parse({"n": 1})) == 1
    assert store.prune(["x"], keep=lambda id_: id_ == "b") == 1
    assert list(texts_by_id(store)) == ["b", "d", "f"]
    assert set(by_vector(store, 0, 9)) == {"b", "d", "f"}
    assert set(by_keywords(store, ["cat"], 9)) == {"b", "d", "f"}
    assert store.describe().documents == 3


def test_a_document_is_ranked_by_its_best_passage(store):
    crowded = " ".join(str(degrees) for degrees in range(10, 50))
    store.upsert([entry("far", "90"), entry("crowded", crowded), entry("near", "170 60")], embed)
    store.wait_for_index()
    ranking = by_vector(store, 0, 2)
    assert list(ranking) == ["crowded", "near"]
    assert list(ranking.values()) == pytest.approx(np.cos(np.radians([10, 60])), abs=1e-3)
    queries = np.array([direction(0), direction(180)])
    assert store.retrieve_exact(queries, 2) == [["crowded", "near"], ["near", "far"]]
    assert store.describe().passages == 43


def test_an_empty_store_finds_nothing(store):
    assert by_vector(store, 0, 5) == {}
    assert by_keywords(store, ["cat"], 5) == {}
    assert store.retrieve_exact(np.array([direction(0)]), 5) == [[]]


def test_a_filtered_search_fills_k_however_far_the_documents_are(store):
    store.upsert([entry(str(degrees), str(degrees), n=degrees) for degrees in range(180)], embed)
    store.wait_for_index()
    assert list(by_vector(store, 0, 3, {"n": {"$gte": 120}})) == ["120", "121", "122"]
    assert list(by_keywords(store, ["5", "150"], 3, {"n": {"$gte": 120}})) == ["150"]


def test_keyword_scores_are_bm25(store):
    texts = sentences(100)
    store.upsert([entry(str(number), text) for number, text in enumerate(texts)], embed)
    reference = bm25s.BM25(method="robertson", k1=1.2, b=0.75)
    reference.index([text.split() for text in texts], show_progress=False)
    scores = 2.2 * reference.get_scores(["cat", "river"])  # bm25s leaves out the factor k1 + 1.
    expected = {str(number): score for number, score in enumerate(scores) if score}
    ranking = by_keywords(store, ["cat", "river"], 100)
    assert ranking == pytest.approx(expected, rel=1e-4)
    assert list(ranking.values()) == sorted(ranking.values(), reverse=True)


def test_loading_keeps_the_order_of_the_keys_and_the_exact_vectors(store):
    store.upsert([entry("a", "1 22"), entry("b", "33")], embed)
    keys = [document.key for document in reversed(store.scan(0, 9))]
    with store.retrieve(None) as retriever:
        loaded = retriever.load(keys)
    assert [document.id for document, _ in loaded] == ["b", "a"]
    _, passages = loaded[1]
    assert passages.spans == [(0, 1), (2, 4)]
    assert_array_equal(passages.vectors, [direction(1), direction(22)])


def test_a_retrieval_sees_one_state_while_another_thread_writes(store):
    def write(version):
        store.upsert([entry(str(number), f"cat {version}") for number in range(20)], embed)

    def texts(retriever, ranking):
        return [document.text for document, _ in retriever.load(list(ranking))]

    write(0)
    with ThreadPoolExecutor(1) as pool:
        writes = [pool.submit(write, version) for version in range(1, 30)]
        while not writes[-1].done():
            with store.retrieve(None) as retriever:
                dense = texts(retriever, retriever.by_vector(direction(0), 99))
                keyword = texts(retriever, retriever.by_keywords({"cat": 1}, 99))
            assert dense == keyword == [dense[0]] * 20
        for future in writes:
            future.result()


def test_every_kind_of_change_is_tracked_once(store):
    store.upsert([entry(id_) for id_ in "abc"], embed)
    with store.track_changes() as take_changed_ids:
        assert take_changed_ids() == set()
        store.upsert([entry("new")], embed)
        store.patch("a", {"n": 1})
        store.delete(["b"])
        assert take_changed_ids() == {"new", "a", "b"}
        assert take_changed_ids() == set()
