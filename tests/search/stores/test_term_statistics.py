"""What a retriever must do for feedback."""

import math

import pytest

from galvan.search import filters
from tests.search.stores.entries import embed, entry


@pytest.fixture
def pets(store):
    texts = ["cat pet", "cat cat dog pet", "dog pet", "fish pet", "bird pet", "cat", "newt", "eel"]
    entries = [entry(str(n), f"{n} {text}", odd=n % 2) for n, text in enumerate(texts)]
    store.upsert(entries, embed)
    store.delete(["5"])
    return store


def test_given_documents_get_the_scores_that_a_ranking_gives_them(pets):
    terms = {"cat": 1.0, "dog": 0.25}
    with pets.retrieve(None) as retriever:
        keys = [position.key for position in retriever.in_order(None, None, 9)]
        ranking = retriever.by_keywords(terms, 9)
        expected = {key: ranking[key] for key in keys[1:3]}
        assert retriever.keyword_scores(terms, keys[1:5]) == pytest.approx(expected)
        assert retriever.keyword_scores(terms, keys[:1]).keys() == {keys[0]}
        assert retriever.keyword_scores(terms, []) == {}
        assert retriever.keyword_scores({}, keys) == {}


def test_idf_counts_the_whole_collection_and_leaves_out_the_commonest_terms(pets):
    expected = {"cat": math.log(5.5 / 2.5), "fish": math.log(6.5 / 1.5)}
    with pets.retrieve(filters.parse({"odd": 1})) as retriever:
        assert retriever.idf(["cat", "fish", "pet"]) == pytest.approx(expected)
