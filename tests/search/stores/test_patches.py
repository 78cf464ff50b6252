"""Patched metadata outlasts indexing again."""

from functools import reduce

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from galvan.data import patches
from galvan.data.documents import keeping_patches, merge_patch
from galvan.data.patches import Patches
from tests.search.stores.entries import embed, entry


def index(store, text="cat", **metadata):
    return store.upsert([entry("a", text, source="folder", **metadata)], embed)


def metadata_of(store):
    return store.fetch(["a"])[0].parse_metadata()


def test_set_nested_and_removed_keys_survive_changed_and_unchanged_rows(store):
    source = {"draft": True, "by": {"name": "Ada", "team": "x"}, "year": 1}
    index(store, **source)
    store.patch("a", {"restricted": True, "draft": None, "by": {"team": "y"}})
    expected = {"restricted": True, "by": {"name": "Ada", "team": "y"}, "year": 1}
    assert index(store, **source).unchanged == 1
    assert metadata_of(store) == expected

    changed = {"restricted": False, "draft": 1, "by": {"name": "Grace", "team": "z"}}
    assert index(store, "dog", **changed).updated == 1
    assert metadata_of(store) == {"restricted": True, "by": {"name": "Grace", "team": "y"}}
    assert index(store, "dog", **changed).unchanged == 1


def test_an_upsert_or_a_deletion_ends_the_patches(store):
    for replace in (lambda: store.upsert([entry("a", "cat")], embed), lambda: store.delete(["a"])):
        index(store, hidden=False)
        store.patch("a", {"hidden": True})
        replace()
        index(store, hidden=False)
        assert metadata_of(store) == {"hidden": False}


def test_too_many_patched_keys_keep_all_of_the_metadata(store, monkeypatch):
    monkeypatch.setattr(patches, "MAX_KEYS", 3)
    index(store, year=1, draft=True)
    for key in ("draft", "b", "c", "d", "e"):
        store.patch("a", {key: None})
    assert index(store, year=2, draft=True).unchanged == 1
    assert metadata_of(store) == {"year": 1}


keys = st.sampled_from("abc")
values = st.recursive(
    st.sampled_from([None, 0, False, 1.5, "x", [], [{"a": None}]]),
    lambda inner: st.dictionaries(keys, inner),
    max_leaves=5,
)
objects = st.dictionaries(keys, values)


def canonical(metadata):
    return orjson.dumps(metadata, option=orjson.OPT_SORT_KEYS)


@settings(max_examples=300)
@given(old=objects, new=objects, applied=st.lists(objects, max_size=4))
def test_the_result_is_that_of_applying_each_patch_again(old, new, applied):
    stored = orjson.dumps(reduce(merge_patch, applied, old))
    recorded = reduce(Patches.with_patch, applied, Patches())
    merged, _ = keeping_patches(entry("a", **new), stored, recorded)
    assert canonical(orjson.loads(merged)) == canonical(reduce(merge_patch, applied, new))
    assert keeping_patches(entry("a", **old), stored, recorded)[0] == stored


FILE = {"path": "a.md", "folder": "", "type": "md"}


@pytest.mark.parametrize(
    ("id_", "stored", "source", "expected"),
    [
        ("a.md", {"hidden": 1}, {"hidden": 0, "file": FILE}, {"hidden": 1, "file": FILE}),
        ("1", {"hidden": 1, "price": 5}, {"price": 6}, {"hidden": 1, "price": 6}),
        ("1", {"by": {"a": 1, "b": 1}}, {"by": {"a": 2}}, {"by": {"a": 2, "b": 1}}),
        (None, {"hidden": True}, {"hidden": 1, "draft": 1}, {"hidden": True}),
    ],
)
def test_patches_that_were_not_recorded_are_worked_out(id_, stored, source, expected):
    row = entry(id_, "cat", **source)
    merged, found = keeping_patches(row, orjson.dumps(stored), Patches(is_complete=False))
    assert canonical(orjson.loads(merged)) == canonical(expected)
    assert found.is_complete
    assert keeping_patches(row, merged, found) == (merged, found)
