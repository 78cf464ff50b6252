"""Any options together are either refused for a documented reason, or each keeps its promise."""

import random
from collections import Counter

import pytest

from galvan import Document
from galvan_core.support.errors import InvalidInputError
from tests.models import sentences

TEXTS = list(dict.fromkeys(sentences(45)))
PAGE_SIZE = 20


def random_options(rng, median_cosine):
    choices = {
        "filter": {"odd": 1},
        "syntax": True,
        "highlight": True,
        "feedback": True,
        "rerank": True,
        "like": ["1", "2"],
        "group_by": "shop",
        "facets": ["shop"],
        "min_dense_score": median_cosine,
    }
    options = {name: value for name, value in choices.items() if rng.random() < 0.5}
    rare_choices = {"weight": 0.8, "min_score": 0.1}
    options |= {name: value for name, value in rare_choices.items() if rng.random() < 0.2}
    return options | {"mode": rng.choice(["hybrid", "hybrid", "dense", "keyword"])}


def expected_refusal(options):
    if options["mode"] == "keyword" and "like" in options:
        return "like compares vectors"
    if {"facets", "rerank", "min_score"} <= options.keys():
        return "facets cannot follow"
    if options["mode"] == "keyword" and "min_score" in options and "rerank" not in options:
        return "not to BM25"
    if options["mode"] != "hybrid" and "weight" in options:
        return "weight applies"
    return None


def all_pages(collection, options):
    return [
        collection.search("red cat -dog", k=PAGE_SIZE, offset=offset, include=["text"], **options)
        for offset in range(0, len(TEXTS), PAGE_SIZE)
    ]


def check_hit(hit, options):
    words = set(hit.text.split())
    assert hit.id not in options.get("like", ())
    assert hit.metadata["odd"] or "filter" not in options
    assert "dog" not in words or "syntax" not in options
    assert (hit.scores.rerank is not None) == ("rerank" in options)
    query_words = {"red", "cat"} if "syntax" in options else {"red", "cat", "dog"}
    if options["mode"] == "dense" or (options["mode"] == "hybrid" and not words & query_words):
        assert hit.scores.dense >= options.get("min_dense_score", -1)
    if "min_score" in options:
        assert (hit.scores.rerank or hit.scores.dense) >= options["min_score"]
    if "highlight" in options:
        marked = {hit.text[start:end] for start, end in hit.passages[0].highlights}
        assert marked == words & query_words


def test_random_combinations(database):
    collection = database.create("c", chunking=False)
    collection.upsert(
        Document(id=str(number), text=text, metadata={"odd": number % 2, "shop": number % 23})
        for number, text in enumerate(TEXTS)
    )
    median_cosine = collection.search("red cat", mode="dense", k=len(TEXTS) // 2)[-1].score
    rng = random.Random(0)
    for _ in range(80):
        options = random_options(rng, median_cosine)
        if reason := expected_refusal(options):
            with pytest.raises(InvalidInputError, match=reason):
                all_pages(collection, options)
            continue

        pages = all_pages(collection, options)
        hits = [hit for page in pages for hit in page]
        assert len({hit.id for hit in hits}) == len(hits)
        for hit in hits:
            check_hit(hit, options)
        ungrouped = all_pages(collection, options | {"group_by": None})
        shops = Counter(hit.metadata["shop"] for page in ungrouped for hit in page)
        if "group_by" in options:
            assert sorted(hit.metadata["shop"] for hit in hits) == sorted(shops)
        if "facets" in options:
            assert {page.total for page in pages} == {shops.total()}
            assert {facet.value: facet.count for facet in pages[0].facets["shop"]} == shops
