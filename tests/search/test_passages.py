from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from galvan import Document
from galvan.search import Chunking
from galvan.search.passages import split
from tests.models import WORDS, expected_vectors, sentences

fragments = st.sampled_from([*WORDS, ". ", "\n\n", " ", " ", "東京", "🙂", "x" * 120, "é", "\x00"])


@given(
    text=st.lists(fragments, max_size=400).map("".join) | st.text(max_size=400),
    title=st.sampled_from([None, "red fish", "cat " * 99 + "zebra"]),
    tokens=st.integers(16, 46),
)
def test_passages_lose_no_text_and_fit_the_limit(engine, text, title, tokens):
    tokenizer = engine.embedder().tokenizer
    chunks = split(title, text, tokenizer, Chunking(tokens=tokens, overlap=tokens // 4))
    covered = set()
    for (start, end), model_input in chunks:
        covered.update(range(start, end))
        assert tokenizer.count(model_input) <= tokens
        assert text[start:end] in model_input
    for position, character in enumerate(text):
        assert position in covered or character.isspace()
    if title:
        assert any(title[-5:] in model_input for _, model_input in chunks)


def test_a_hit_is_a_document_with_its_best_passages(database, embedder_folder):
    body = " ".join(f"{sentence.capitalize()}." for sentence in sentences(60, longest=6))
    text = f"🙂 {body} Zebra."
    collection = database.create("c", chunking=Chunking(tokens=32, overlap=8))
    collection.upsert([Document(id="long", text=text), Document(id="short", text="a")])

    hits = {hit.id: hit for hit in collection.search("cat", mode="dense", k=2, passages=99)}
    assert set(hits) == {"long", "short"}
    passages = hits["long"].passages
    assert len(passages) == collection.describe().passages - 1
    for passage in passages:
        assert passage.text == text[passage.start : passage.end]
        assert passage.text.endswith(".")

    scores = [passage.score for passage in passages]
    vectors = expected_vectors(embedder_folder, [passage.text for passage in passages])
    assert_allclose(scores, vectors @ expected_vectors(embedder_folder, ["cat"])[0], atol=1e-5)
    assert hits["long"].score == max(scores) == scores[0]
    in_text_order = sorted(passages, key=lambda passage: passage.start)
    assert any(later.start < earlier.end for earlier, later in pairwise(in_text_order))

    for mode in ("keyword", "hybrid"):
        hits = {hit.id: hit for hit in collection.search("zebra", mode=mode)}
        (best_passage,) = hits["long"].passages
        assert best_passage.text.endswith("Zebra.")
