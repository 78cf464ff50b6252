from itertools import pairwise

import bm25s
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from galvan import Database, Document, Engine
from galvan.search import Chunking, keywords
from galvan.search.passages import split
from galvan_core.support.errors import ConflictError, InvalidInputError
from tests.models import WORDS, expected_logits, expected_vectors, sentences

TEXTS = list(dict.fromkeys(sentences(150)))


@pytest.fixture
def filled(database):
    collection = database.create("c", chunking=False)
    collection.upsert(
        Document(id=str(i), text=t, metadata={"odd": i % 2}) for i, t in enumerate(TEXTS)
    )
    return collection


def scaled(scores):
    values = np.array(list(scores.values()))
    return dict(zip(scores, (values - values.min()) / np.ptp(values), strict=True))


def test_dense_search_reads_the_title_and_uses_both_prompts(database, prompted_folder):
    collection = database.create("c", model="org/prompted")
    collection.upsert(Document(id=str(i), title="red", text=t) for i, t in enumerate(TEXTS))
    stored = expected_vectors(prompted_folder, [f"red {t}" for t in TEXTS], prompt_name="document")
    cosines = stored @ expected_vectors(prompted_folder, ["cat"], prompt_name="query")[0]
    hits = collection.search("cat", mode="dense", include=["vector"])
    assert_allclose([hit.score for hit in hits], np.sort(cosines)[::-1][:10], atol=1e-5)
    assert_allclose([hit.vector for hit in hits], stored[[int(hit.id) for hit in hits]], atol=1e-5)
    assert collection.rank_all(["cat"], k=3) == [[hit.id for hit in hits[:3]]]


def test_keyword_scores_are_bm25(filled):
    index = bm25s.BM25(method="robertson", k1=1.2, b=0.75)
    index.index([text.split() for text in TEXTS], show_progress=False)
    expected = 2.2 * index.get_scores(["cat", "river"])  # bm25s leaves out the factor k1 + 1
    found = {
        int(h.id): h.score for h in filled.search("The CATS of a river?", mode="keyword", k=999)
    }
    assert found == pytest.approx({i: s for i, s in enumerate(expected) if s}, rel=1e-4)


def test_hybrid_and_reranked_scores_are_blends(filled, reranker_folder):
    dense, keyword = (
        scaled({hit.id: hit.score for hit in filled.search("red cat", mode=mode, k=300)})
        for mode in ("dense", "keyword")
    )
    blend = {id_: (dense.get(id_, 0) + keyword.get(id_, 0)) / 2 for id_ in dense | keyword}
    best = {hit.id: hit.score for hit in filled.search("red cat", k=20)}
    assert list(best.values()) == pytest.approx(sorted(blend.values())[::-1][:20], abs=1e-4)
    logits = expected_logits(reranker_folder, "red cat", [TEXTS[int(id_)] for id_ in best])
    fused, reranked = scaled(best), scaled(dict(zip(best, logits, strict=True)))
    expected = sorted(((fused[id_] + reranked[id_]) / 2 for id_ in best), reverse=True)[:10]
    hits = filled.search("red cat", rerank=True)
    assert [hit.score for hit in hits] == pytest.approx(expected, abs=1e-3)
    least = np.median([hit.scores.rerank for hit in hits])
    assert all(
        h.scores.rerank >= least for h in filled.search("red cat", rerank=True, min_score=least)
    )


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
def test_pages_and_filters_in_every_mode(filled, mode):
    options = {"mode": mode, "filter": {"odd": 1}}
    whole = filled.search("red cat dog", k=12, **options)
    assert [hit.metadata for hit in whole] == [{"odd": 1}] * 12
    assert filled.search("red cat dog", k=5, offset=7, **options) == whole[7:]


def test_min_score_is_a_cosine(filled):
    least = filled.search("cat", mode="dense")[3].score
    for mode in ("dense", "hybrid"):
        assert len(filled.search("cat", mode=mode, min_score=least)) == 4
    with pytest.raises(InvalidInputError, match="BM25"):
        filled.search("cat", mode="keyword", min_score=0.5)


@pytest.fixture(scope="module")
def worded(engine, tmp_path_factory):
    texts = [
        "東京都に住む",
        "京都の猫",
        "Café CRÈME",
        "किताब पढ़ो",
        "कितना",
        "to be or not",
        "NEAR x",
        "서울에서",
    ]
    with Database(tmp_path_factory.mktemp("data"), engine) as database:
        collection = database.create("c")
        collection.upsert(Document(id=text, text=text) for text in texts)
        yield collection


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("東京", ["東京都に住む"]),
        ("猫", ["京都の猫"]),
        ("서울", ["서울에서"]),
        ("ｃａｆｅ creme", ["Café CRÈME"]),
        ("किताब", ["किताब पढ़ो"]),
        ("to be", ["to be or not"]),
        ('text:x* AND "(', ["NEAR x"]),
        ("NEAR(", ["NEAR x"]),
        ("caf*", []),
        ("?!", []),
    ],
)
def test_words_in_any_script_and_never_syntax(worded, query, expected):
    assert [hit.id for hit in worded.search(query, mode="keyword")] == expected


@given(st.text() | st.text("\"'*^:()-+{} aNOT\x00\u0301"))
def test_any_query_is_text(worded, query):
    assert len(worded.search(query, k=20)) == 8


def test_common_words_are_dropped_only_while_rare_ones_fill_the_page(database, monkeypatch):
    monkeypatch.setattr(keywords, "_MATCH_BUDGET", 20)
    collection = database.create("c", dimensions=1)
    texts = ["rare"] * 5 + ["common"] * 40 + ["other"] * 60
    collection.upsert(Document(id=str(i), text=t, vector=[1]) for i, t in enumerate(texts))
    with collection.state.reading() as (reader, _):
        assert keywords.rarest(["common", "absent", "rare"], 105, reader.count_matches) == ["rare"]
    assert [len(collection.search("common rare", k=k)) for k in (5, 30)] == [5, 30]


pieces = st.sampled_from([*WORDS, ". ", "\n\n", " ", " ", "東京", "🙂", "x" * 120, "é", "\x00"])


@given(
    text=st.lists(pieces, max_size=400).map("".join) | st.text(max_size=400),
    title=st.sampled_from([None, "red fish", "cat " * 99 + "zebra"]),
    tokens=st.integers(16, 46),
)
def test_passages_lose_no_text_and_fit_the_limit(engine, text, title, tokens):
    tokenizer = engine.embedder().tokenizer
    pieces = split(title, text, tokenizer, Chunking(tokens=tokens, overlap=tokens // 4))
    covered = {place for (start, end), _ in pieces for place in range(start, end)}
    assert all(place in covered or character.isspace() for place, character in enumerate(text))
    assert all(tokenizer.count(read) <= tokens and text[a:b] in read for (a, b), read in pieces)
    assert not title or any(title[-5:] in read for _, read in pieces)


def test_a_hit_is_a_document_with_its_best_passages(database, embedder_folder):
    text = "🙂 " + " ".join(f"{sentence.capitalize()}." for sentence in sentences(60, longest=6))
    collection = database.create("c", chunking=Chunking(tokens=32, overlap=8))
    collection.upsert([Document(id="long", text=f"{text} Zebra."), Document(id="short", text="a")])
    hits = {hit.id: hit for hit in collection.search("cat", mode="dense", k=2, passages=99)}
    passages = hits["long"].passages
    assert (len(hits), len(passages)) == (2, collection.describe().passages - 1)
    assert all(p.text == f"{text} Zebra."[p.start : p.end] and p.text[-1] == "." for p in passages)
    query, *vectors = expected_vectors(embedder_folder, ["cat", *(p.text for p in passages)])
    assert_allclose([p.score for p in passages], vectors @ query, atol=1e-5)
    assert hits["long"].score == max(p.score for p in passages) == passages[0].score
    ordered = sorted(passages, key=lambda passage: passage.start)
    assert any(b.start < a.end for a, b in pairwise(ordered))
    for mode in ("keyword", "hybrid"):
        best = {hit.id: hit.passages for hit in collection.search("zebra", mode=mode)}["long"]
        assert [passage.text[-6:] for passage in best] == ["Zebra."]


def test_unchanged_text_is_not_embedded_again(database, engine):
    collection = database.create("c")
    first = collection.upsert(
        [Document(id="a", text="cat"), Document(text="dog"), Document(id="b", text="x")]
    )
    before = engine.workers.inputs["computed"]
    again = [Document(id="a", text="cat", metadata={"n": 1}), Document(text="dog")]
    result = collection.upsert([*again, Document(id="b", text="x", title="new")])
    assert (result.ids, result.added, result.updated, result.unchanged) == (first.ids, 0, 2, 1)
    assert engine.workers.inputs["computed"] - before == 1
    assert [hit.id for hit in collection.search("x", filter={"n": 1})] == ["a"]


def test_a_document_deleted_while_its_batch_is_embedded_is_still_stored(database, monkeypatch):
    collection = database.create("c")
    collection.upsert([Document(id="a", text="cat")])
    embed = collection._passages

    def meddling(entries):
        collection.delete(["a"])
        return embed(entries)

    monkeypatch.setattr(collection, "_passages", meddling)
    collection.upsert([Document(id="a", text="cat"), Document(id="b", text="dog")])
    assert {hit.id for hit in collection.search("cat", mode="dense")} == {"a", "b"}


def test_another_model_is_refused_but_the_documents_stay_readable(
    engine, tmp_path, prompted_folder
):
    with Database(tmp_path, engine) as database:
        database.create("c").upsert([Document(id="a", text="cat")])
        with pytest.raises(ConflictError, match="galvan reindex c --model org/prompted"):
            database.create("c", model="org/prompted")
    with Engine() as other, Database(tmp_path, other) as database:
        other.load(prompted_folder, name="embedder")
        collection = database.collection("c")
        with pytest.raises(ConflictError, match="galvan reindex c"):
            collection.search("cat")
        with pytest.raises(ConflictError, match="galvan reindex c"):
            collection.upsert([Document(text="dog")])
        assert collection.search("cat", mode="keyword")[0].id == collection.get("a").id == "a"


@pytest.mark.parametrize(("k", "options"), [(100, {}), (10, {"rerank": True})])
def test_pages_agree_beyond_the_depths_that_are_blended(database, k, options):
    collection = database.create("c")
    collection.upsert(Document(id=str(i), text=t) for i, t in enumerate(sentences(7 * k)))
    pages = [collection.search("red cat", k=k, offset=n * k, **options) for n in range(7)]
    hits = [hit for page in pages for hit in page]
    assert len({hit.id for hit in hits}) == 7 * k
    assert all(a.score >= b.score - 1e-3 for a, b in pairwise(hits))
