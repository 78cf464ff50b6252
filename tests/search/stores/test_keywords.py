"""The contract of a `Store` for weighted terms, prefixes and text filters."""

from dataclasses import replace

import pytest

from galvan.search import filters
from galvan.search.settings import CollectionSettings
from galvan.search.syntax import Phrase, TextFilter
from tests.models import sentences
from tests.search.stores.entries import direction, embed, entry, scores_by_id


def by_keywords(store, terms, filter_=None):
    with store.retrieve(filter_ and filters.parse(filter_)) as retriever:
        return scores_by_id(retriever, retriever.by_keywords(terms, 999))


@pytest.mark.parametrize("filter_", [None, {"n": {"$gte": 30}}])
def test_a_score_is_the_weighted_sum_of_each_terms_score(store, filter_):
    store.upsert([entry(str(n), text, n=n) for n, text in enumerate(sentences(100))], embed)
    weights = {"cat": 0.25, "river": 2.0, "red": 2.0, "absent": 3.0}
    expected = {}
    for term, weight in weights.items():
        for id_, score in by_keywords(store, {term: 1}, filter_).items():
            expected[id_] = expected.get(id_, 0) + weight * score
    ranking = by_keywords(store, weights, filter_)
    assert len(ranking) > 20
    assert ranking == pytest.approx(expected)
    assert list(ranking.values()) == sorted(ranking.values(), reverse=True)


def test_terms_are_in_the_collections_language_and_prefixes_are_not_stemmed(catalog):
    store = catalog.create("german", CollectionSettings.for_vectors(2, "de"))
    store.upsert([entry("a", "Häuser"), entry("b", "Haus")], embed)
    assert by_keywords(store, {"haus": 1}).keys() == {"a", "b"}
    assert by_keywords(store, {"hauser": 1}) == {}
    assert by_keywords(store, {"hause*": 1}).keys() == {"a"}


@pytest.mark.parametrize(
    ("text_filter", "expected"),
    [
        (TextFilter(required=(Phrase(("red", "cat")),)), "a"),
        (TextFilter(required=(Phrase(("red", "ca"), is_prefix=True),)), "ab"),
        (TextFilter(required=(Phrase(("red",)), Phrase(("cat",)))), "acd"),
        (TextFilter(excluded=(Phrase(("cat",)),)), "be"),
        (TextFilter(excluded_terms=("cat",)), "e"),
        (TextFilter(required=(Phrase(("red",)),), excluded=(Phrase(("cat", "red")),)), "abd"),
    ],
)
def test_a_text_filter_narrows_a_retriever(store, text_filter, expected):
    texts = {"a": "Red, cat", "b": "red cats", "c": "cat red", "e": "dog", "gone": "red cat"}
    store.upsert([entry(id_, text) for id_, text in texts.items()], embed)
    store.upsert([replace(entry("d", "cat"), title="red")], embed)
    store.delete(["gone"])
    with store.retrieve(None) as everything:
        retriever = everything.narrowed(text_filter)
        assert retriever.count() == len(expected)
        assert scores_by_id(retriever, retriever.by_vector(direction(0), 9)).keys() == set(expected)
