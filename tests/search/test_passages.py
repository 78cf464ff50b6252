from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from galvan import Document
from galvan.data.documents import Entry
from galvan.errors import TooLargeError
from galvan.search import Chunking, passages
from galvan.search.splitting import split
from tests.models import WORDS, expected_vectors, sentences
from tests.texts import hard_text

fragments = st.sampled_from([*WORDS, ". ", "\n\n", " ", " ", "東京", "🙂", "x" * 120, "é", "\x00"])


@settings(max_examples=150)
@given(
    text=st.lists(fragments, max_size=400).map("".join)
    | st.text(max_size=400)
    | st.builds(hard_text, st.integers(0), st.integers(0, 6000), st.just(2500)),
    title=st.sampled_from([None, "red fish", "cat " * 99 + "zebra"]),
    tokens=st.integers(16, 46),
)
def test_passages_lose_no_text_and_fit_the_limit(engine, text, title, tokens):
    tokenizer = engine.embedder().tokenizer
    chunks = list(split(title, text, tokenizer, Chunking(tokens=tokens, overlap=tokens // 4)))
    covered = set()
    for (start, end), model_input in chunks:
        covered.update(range(start, end))
        assert tokenizer.count(model_input) <= tokens
        assert text[start:end].strip() in model_input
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
    found = hits["long"].passages
    assert len(found) == collection.describe().passages - 1
    for passage in found:
        assert passage.text == text[passage.start : passage.end]
        assert passage.text.endswith(".")

    scores = [passage.score for passage in found]
    vectors = expected_vectors(embedder_folder, [passage.text for passage in found])
    assert_allclose(scores, vectors @ expected_vectors(embedder_folder, ["cat"])[0], atol=1e-5)
    assert hits["long"].score == max(scores) == scores[0]
    in_text_order = sorted(found, key=lambda passage: passage.start)
    assert any(later.start < earlier.end for earlier, later in pairwise(in_text_order))

    for mode in ("keyword", "hybrid"):
        hits = {hit.id: hit for hit in collection.search("zebra", mode=mode)}
        (best_passage,) = hits["long"].passages
        assert best_passage.text.endswith("Zebra.")


@pytest.mark.parametrize("filler", [" \n", "\x00\n", "\x00 ", "\u0301", "a" + " \n" * 400])
def test_text_with_few_tokens_is_not_tokenised_over_and_over(engine, monkeypatch, filler):
    tokenizer = engine.embedder().tokenizer
    count = tokenizer.count
    counted = []
    monkeypatch.setattr(tokenizer, "count", lambda text: counted.append(len(text)) or count(text))
    text = "cat " * 300 + filler * (8000 // len(filler)) + "cat " * 300
    chunks = list(split(None, text, tokenizer, Chunking(tokens=46, overlap=5)))
    assert sum(part.count("cat") for _, part in chunks) >= 600
    assert sum(counted) < 20 * len(text)


def test_the_model_reads_only_the_title_of_a_blank_text(engine):
    chunks = split("cat", "\n" * 9000, engine.embedder().tokenizer, Chunking(tokens=16))
    assert list(chunks) == [((0, 9000), "cat")]


def test_a_long_title_with_few_tokens_is_not_copied_to_every_passage(engine):
    title = "x" * 100_000
    chunks = split(title, "cat " * 1000, engine.embedder().tokenizer, Chunking(tokens=46))
    assert sum(len(part) for _, part in chunks) < 2 * len(title)


def test_a_document_that_is_embedded_in_several_batches(database, embedder_folder, monkeypatch):
    monkeypatch.setattr(passages, "_BATCH_PASSAGES", 7)
    collection = database.create("c", chunking=Chunking(tokens=16))
    texts = [". ".join(sentences(count, seed=count)) for count in (1, 30, 2, 20)]
    collection.upsert(Document(text=text) for text in texts)
    query = expected_vectors(embedder_folder, ["cat"])[0]
    hits = collection.search("cat", mode="dense", passages=99)
    found = [passage for hit in hits for passage in hit.passages]
    assert len(found) == collection.describe().passages > 21
    vectors = expected_vectors(embedder_folder, [passage.text for passage in found])
    assert_allclose([passage.score for passage in found], vectors @ query, atol=1e-5)


@pytest.mark.parametrize(("count", "fits"), [(5, True), (50, True), (51, False), (900, False)])
def test_the_limit_on_passages_is_exact_and_known_before_a_write(
    database, monkeypatch, count, fits
):
    monkeypatch.setattr(passages, "MAX_PASSAGES", 50)
    collection = database.create("c", chunking=Chunking(tokens=16, overlap=0))
    document = Document(id="book", text="red fish and the blue bird in the tree\n\n" * count)
    entry = Entry.of(document, collection.settings.dimensions)
    if fits:
        collection.check_size(entry)
        collection.upsert([document])
    else:
        with pytest.raises(TooLargeError, match="'book' makes over 50 passages"):
            collection.check_size(entry)
        with pytest.raises(TooLargeError, match="'book' makes over 50 passages"):
            collection.upsert([document])
    assert collection.describe().passages == (count if fits else 0)
