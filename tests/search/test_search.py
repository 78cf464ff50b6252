"""Searches of a collection. Expected scores come from sentence-transformers and bm25s."""

from itertools import pairwise

import bm25s
import numpy as np
import pytest
from numpy.testing import assert_allclose

from galvan import Document
from galvan_core.support.errors import InvalidInputError
from tests.models import expected_logits, expected_vectors, sentences

TEXTS = list(dict.fromkeys(sentences(150)))
IDS = [str(number) for number in range(len(TEXTS))]


@pytest.fixture
def collection(database):
    collection = database.create("c", chunking=False)
    collection.upsert(
        Document(id=str(number), text=text, metadata={"odd": number % 2})
        for number, text in enumerate(TEXTS)
    )
    return collection


def expected_bm25(words):
    index = bm25s.BM25(method="robertson", k1=1.2, b=0.75)
    index.index([text.split() for text in TEXTS], show_progress=False)
    scores = 2.2 * index.get_scores(words)  # bm25s leaves out the factor k1 + 1.
    return {id_: score for id_, score in zip(IDS, scores, strict=True) if score}


def mean_of_scaled(*rankings):
    means = {}
    for ranking in rankings:
        values = np.array(list(ranking.values()))
        scaled = (values - values.min()) / np.ptp(values)
        for id_, score in zip(ranking, scaled, strict=True):
            means[id_] = means.get(id_, 0) + score / len(rankings)
    return means


def best(scores, k):
    return {id_: scores[id_] for id_ in sorted(scores, key=scores.get, reverse=True)[:k]}


def assert_ranking(hits, expected, **tolerance):
    assert [hit.id for hit in hits] == list(expected)
    assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, **tolerance)


def test_dense_search_reads_the_title_and_uses_both_prompts(database, prompted_folder):
    collection = database.create("c", model="org/prompted")
    collection.upsert(Document(id=id_, title="red", text=TEXTS[int(id_)]) for id_ in IDS)
    titled_texts = [f"red {text}" for text in TEXTS]
    vectors = expected_vectors(prompted_folder, titled_texts, prompt_name="document")
    cosines = vectors @ expected_vectors(prompted_folder, ["cat"], prompt_name="query")[0]

    hits = collection.search("cat", mode="dense", include=["vector"])

    assert_ranking(hits, best(dict(zip(IDS, cosines, strict=True)), 10), abs=1e-5)
    assert_allclose([hit.vector for hit in hits], vectors[[int(hit.id) for hit in hits]], atol=1e-5)
    assert collection.rank_all(["cat"], k=3) == [[hit.id for hit in hits[:3]]]


def test_keyword_scores_are_bm25(collection):
    hits = collection.search("The CATS of a river?", mode="keyword", k=999)
    scores = {hit.id: hit.score for hit in hits}
    assert scores == pytest.approx(expected_bm25(["cat", "river"]), rel=1e-4)


def test_hybrid_scores_are_the_mean_of_scaled_cosines_and_bm25(collection, embedder_folder):
    query_vector, *vectors = expected_vectors(embedder_folder, ["red cat", *TEXTS])
    cosines = dict(zip(IDS, vectors @ query_vector, strict=True))
    expected = mean_of_scaled(cosines, expected_bm25(["red", "cat"]))
    assert_ranking(collection.search("red cat", k=20), best(expected, 20), abs=1e-4)


@pytest.mark.parametrize(("mode", "rankers"), [("hybrid", 2), ("dense", 1)])
def test_the_reranker_counts_as_much_as_each_earlier_ranker(
    collection, reranker_folder, mode, rankers
):
    earlier = {hit.id: hit.score for hit in collection.search("red cat", mode=mode, k=20)}
    logits = expected_logits(reranker_folder, "red cat", [TEXTS[int(id_)] for id_ in earlier])
    expected = mean_of_scaled(*[earlier] * rankers, dict(zip(earlier, logits, strict=True)))
    hits = collection.search("red cat", mode=mode, rerank=True)
    assert_ranking(hits, best(expected, 10), abs=1e-3)


def test_min_score_applies_to_the_rerankers_score(collection):
    # These are the 20 candidates that a search for 10 hits reranks.
    candidates = collection.search("red cat", rerank=True, k=20)
    scores = sorted((hit.scores.rerank for hit in candidates), reverse=True)
    threshold = (scores[5] + scores[6]) / 2
    expected = [hit.id for hit in candidates if hit.scores.rerank >= threshold]
    assert len(expected) == 6
    hits = collection.search("red cat", rerank=True, min_score=threshold)
    assert [hit.id for hit in hits] == expected


def test_min_score_is_a_cosine_when_there_is_no_reranker(collection):
    nearest = collection.search("cat", mode="dense", k=4)
    for mode in ("dense", "hybrid"):
        hits = collection.search("cat", mode=mode, min_score=nearest[-1].score)
        assert sorted(hit.id for hit in hits) == sorted(hit.id for hit in nearest)
    with pytest.raises(InvalidInputError, match="BM25"):
        collection.search("cat", mode="keyword", min_score=0.5)


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
def test_pages_and_filters_in_every_mode(collection, mode):
    options = {"mode": mode, "filter": {"odd": 1}}
    hits = collection.search("red cat dog", k=12, **options)
    assert [hit.metadata for hit in hits] == [{"odd": 1}] * 12
    assert collection.search("red cat dog", k=5, offset=7, **options) == hits[7:]


@pytest.mark.parametrize(("k", "options"), [(100, {}), (10, {"rerank": True})])
def test_pages_agree_beyond_the_depths_that_are_fused(database, k, options):
    collection = database.create("c")
    collection.upsert(Document(id=str(i), text=text) for i, text in enumerate(sentences(7 * k)))
    hits = []
    for page in range(7):
        hits += collection.search("red cat", k=k, offset=page * k, **options)
    assert len({hit.id for hit in hits}) == 7 * k
    assert all(earlier.score >= later.score - 1e-3 for earlier, later in pairwise(hits))
