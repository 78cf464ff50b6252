"""The contract of a `Catalog`."""

from contextlib import closing

import pytest

from galvan.search import Chunking
from galvan.search.settings import CollectionSettings
from galvan.search.stores.records import Cursor, Progress
from galvan_core.support.errors import (
    InferenceError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from tests.search.stores.entries import embed, entry, texts_by_id

SETTINGS = CollectionSettings.for_vectors(2)
OTHER_SETTINGS = CollectionSettings(dimensions=2, chunking=Chunking(tokens=20, overlap=2))


def test_collections_are_made_once_and_kept_until_deleted(open_catalog):
    with closing(open_catalog()) as catalog:
        catalog.create("b", OTHER_SETTINGS).upsert([entry("1", "cat")], embed)
        catalog.create("a", SETTINGS)
        assert catalog.create("b", SETTINGS).settings == OTHER_SETTINGS
    with pytest.raises(UnavailableError):
        catalog.open("a")
    with closing(open_catalog()) as catalog:
        assert catalog.names() == ["a", "b"]
        assert catalog.open("b").settings == OTHER_SETTINGS
        assert texts_by_id(catalog.open("b")) == {"1": "cat"}
        assert texts_by_id(catalog.open("a")) == {}
        catalog.delete("b")
        assert catalog.names() == ["a"]
        assert texts_by_id(catalog.create("b", SETTINGS)) == {}


def test_unknown_and_invalid_names_are_refused(catalog):
    for method in (catalog.open, catalog.delete):
        with pytest.raises(NotFoundError, match="No collection is named 'absent'"):
            method("absent")
    with pytest.raises(InvalidInputError, match="lower-case"):
        catalog.create("Not a name", SETTINGS)


def test_a_draft_is_hidden_and_is_kept_only_for_the_same_vectors(catalog, store):
    with catalog.draft("c", SETTINGS) as draft:
        draft.upsert([entry("a", "draft")], embed)
        assert catalog.names() == ["c"]
        assert texts_by_id(store) == {}
    with catalog.draft("c", SETTINGS) as draft:
        assert texts_by_id(draft) == {"a": "draft"}
    with catalog.draft("c", OTHER_SETTINGS) as draft:
        assert texts_by_id(draft) == {}


def test_a_swap_catches_up_and_keeps_the_cursors(catalog, store):
    cursor = Cursor(name="run", fingerprint="abc", position=1, progress=Progress())
    store.upsert([entry("a", "old")], embed, cursor)
    with catalog.draft("c", OTHER_SETTINGS) as draft:

        def catch_up():
            draft.upsert([entry(document.id, "new") for document in store.fetch(["a"])], embed)

        catalog.swap(store, draft, catch_up)
    swapped = catalog.open("c")
    assert swapped.settings == OTHER_SETTINGS
    assert texts_by_id(swapped) == {"a": "new"}
    assert swapped.cursor("run").position == 1
    with pytest.raises(UnavailableError):
        store.upsert([entry("late")], embed)


def test_a_failed_swap_leaves_the_collection_working(catalog, store):
    def catch_up():
        raise InferenceError("The model failed.")

    with catalog.draft("c", OTHER_SETTINGS) as draft, pytest.raises(InferenceError):
        catalog.swap(store, draft, catch_up)
    store.upsert([entry("a", "cat")], embed)
    assert texts_by_id(catalog.open("c")) == {"a": "cat"}


def test_a_draft_cannot_replace_a_later_collection_of_the_same_name(catalog, store):
    with catalog.draft("c", OTHER_SETTINGS) as draft:
        catalog.delete("c")
        catalog.create("c", SETTINGS)
        with pytest.raises(NotFoundError):
            catalog.swap(store, draft, lambda: None)
    assert catalog.open("c").settings == SETTINGS
