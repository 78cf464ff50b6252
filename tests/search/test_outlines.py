"""Passages that follow a document's outline."""

from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from galvan import Document
from galvan.data.documents import Entry
from galvan.data.outline import Outline, Section, outline_from_json
from galvan.data.readers.text_builder import TextBuilder
from galvan.errors import InvalidInputError, TooLargeError
from galvan.indexing.reindexer import reindex
from galvan.search import Chunking, passages
from galvan.search.splitting import Layout, split
from tests.models import WORDS, expected_vectors, sentences

LONG = " ".join(f"{sentence.capitalize()}." for sentence in sentences(30, longest=6))


def build(*steps, **fields):
    """A number starts a page, "# " a heading, and "|" a block. Any other text is a paragraph."""
    builder = TextBuilder()
    for step in steps:
        if isinstance(step, int):
            builder.start_page(step)
        elif step.startswith("# "):
            builder.add_heading(step[2:])
        elif step.startswith("|"):
            builder.add_block(step[1:])
        else:
            builder.add_paragraph(step)
    return Document(text=builder.text(), outline=builder.outline(), **{"id": "d"} | fields)


def located(collection):
    (hit,) = collection.search("cat", mode="dense", passages=999)
    in_order = sorted(hit.passages, key=lambda passage: passage.start)
    return [(passage.text, passage.heading, passage.page) for passage in in_order]


def chunks_of(document, engine, tokens=46):
    chunking = Chunking(tokens=tokens, overlap=tokens // 8)
    tokenizer = engine.embedder().tokenizer
    return list(split(document.title, document.text, tokenizer, chunking, document.outline))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (
            ["a dog", "# red", "cat", "# blue", "fish"],
            [("a dog", None, None), ("red\n\ncat", "red", None), ("blue\n\nfish", "blue", None)],
        ),
        (
            ["# red", "# blue", "fish", "# tree"],
            [("red\n\nblue\n\nfish", "blue", None), ("tree", "tree", None)],
        ),
        (
            [1, "# red", "cat", 2, 3, "dog", "# blue", 4, "fish"],
            [("red\n\ncat", "red", 1), ("dog", "red", 3), ("blue", "blue", 3), ("fish", "blue", 4)],
        ),
        ([7, "cat"], [("cat", None, 7)]),
    ],
)
def test_short_sections_and_pages_are_passages(database, steps, expected):
    collection = database.create("c")
    collection.upsert([build(*steps)])
    assert located(collection) == expected


@pytest.mark.parametrize("markup", ["## [red](url) {#id}", "red\n===", "**red**\r"])
def test_a_heading_with_its_markup_joins_what_follows(engine, markup):
    text = f"{markup}\n### blue\nfish"
    sections = (Section(start=0, heading="red"), Section(start=len(markup) + 1, heading="blue"))
    document = Document(text=text, outline=Outline(sections=sections))
    assert chunks_of(document, engine) == [((0, len(text)), text)]


def test_the_model_reads_each_passage_after_its_title_and_heading(database, embedder_folder):
    collection = database.create("c", chunking=Chunking(tokens=32))
    collection.upsert([build("# red fish", LONG, title="bird")])
    (hit,) = collection.search("cat", mode="dense", passages=999)
    first, *others = sorted(hit.passages, key=lambda passage: passage.start)
    assert first.text.startswith(f"red fish\n\n{LONG[:5]}")
    assert len(others) > 3
    assert {passage.heading for passage in hit.passages} == {"red fish"}
    texts = [f"bird {first.text}", *(f"bird red fish {passage.text}" for passage in others)]
    cosines = (
        expected_vectors(embedder_folder, texts) @ expected_vectors(embedder_folder, ["cat"])[0]
    )
    assert_allclose([passage.score for passage in (first, *others)], cosines, atol=1e-5)


def test_a_block_stays_whole_and_with_the_text_around_it(engine):
    code = "red fish\n\n\nblue bird\n\n\n" * 4 + "dog"
    document = build("cat " * 35, f"|{code}", "the tree")
    assert [text for _, text in chunks_of(document, engine)][1:] == [f"{code}\n\nthe tree"]
    without_outline = replace(document, outline=None)
    assert not any(code in text for _, text in chunks_of(without_outline, engine))


words = st.sampled_from([*(f"{word} " for word in WORDS), ". ", "\n\n", "\n", "東京", "x" * 120])
prose = st.lists(words | st.just(" " * 600), max_size=80).map("".join)
steps = st.one_of(
    st.integers(1, 3),
    prose,
    st.lists(words, max_size=12).map(lambda chosen: "# " + "".join(chosen)),
    st.lists(words, max_size=30).map(lambda chosen: "|cat" + "".join(chosen) + "dog"),
)


@settings(max_examples=150)
@given(
    steps=st.lists(steps, max_size=14),
    title=st.sampled_from([None, "red fish"]),
    tokens=st.integers(16, 46),
)
def test_passages_lose_nothing_fit_and_follow_the_outline(engine, steps, title, tokens):
    document = build(*steps, title=title)
    text = document.text
    tokenizer = engine.embedder().tokenizer
    chunks = chunks_of(document, engine, tokens)
    spans = [span for span, _ in chunks]
    for (start, end), model_input in chunks:
        assert tokenizer.count(model_input) <= tokens
        assert text[start:end].strip() in model_input
        assert end - start <= 64 * tokens
    covered = {position for start, end in spans for position in range(start, end)}
    assert all(position in covered or text[position].isspace() for position in range(len(text)))

    for before, section in pairwise([Section(start=0), *document.outline.sections]):
        if any(start < section.start < end for start, end in spans):
            assert before.page == section.page
            assert text[before.start : section.start].strip() == before.heading
    budget = Layout.of(title, tokenizer, Chunking(tokens=tokens)).budget
    for first, last in document.outline.blocks:
        if tokenizer.count(text[first:last]) <= 0.75 * budget and last - first <= 64 * tokens:
            assert any(start <= first and last <= end for start, end in spans)


@pytest.mark.parametrize("unit", [["|cat"], ["# red"], ["# red", "cat"], ["a", "|" + "cat " * 50]])
def test_a_fine_outline_is_not_tokenised_over_and_over(engine, monkeypatch, unit):
    tokenizer = engine.embedder().tokenizer
    count = tokenizer.count
    counted = []
    monkeypatch.setattr(tokenizer, "count", lambda text: counted.append(len(text)) or count(text))
    totals = []
    for repeats in (100, 400):
        chunks_of(build(*unit * repeats), engine)
        totals.append(sum(counted))
        counted.clear()
    assert totals[1] < 4.5 * totals[0]


def test_only_a_changed_outline_is_embedded_again(database):
    collection = database.create("c")
    document = build(1, "cat", 2, "dog")
    collection.upsert([document])
    assert collection.upsert([document]).unchanged == 1
    assert collection.upsert([build(1, "cat", 3, "dog")]).updated == 1
    assert located(collection) == [("cat", None, 1), ("dog", None, 3)]
    assert collection.upsert([replace(document, outline=None)]).updated == 1
    assert located(collection) == [("cat\n\ndog", None, None)]
    assert collection.upsert([replace(document, outline=Outline())]).unchanged == 1


def test_an_outline_does_not_change_a_derived_id():
    document = build("# red", "cat", id=None)
    assert Entry.of(document, 2).id == Entry.of(replace(document, outline=None), 2).id


def test_an_outline_survives_reindexing_even_without_chunking(database):
    database.create("c").upsert([build(1, "# red", "cat", 2, "dog")])
    reindex(database, "c", chunking=False)
    assert located(database.collection("c")) == [("red\n\ncat\n\ndog", None, None)]
    reindex(database, "c", chunking=Chunking(tokens=20))
    assert located(database.collection("c")) == [("red\n\ncat", "red", 1), ("dog", "red", 2)]


@pytest.mark.parametrize(("count", "fits"), [(50, True), (51, False)])
def test_sections_count_against_the_limit_on_passages(database, monkeypatch, count, fits):
    monkeypatch.setattr(passages, "MAX_PASSAGES", 50)
    collection = database.create("c")
    entry = Entry.of(build(*[1, "a"] * count), collection.settings.dimensions)
    if fits:
        collection.check_size(entry)
    else:
        with pytest.raises(TooLargeError, match="makes over 50 passages"):
            collection.check_size(entry)


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ({"sections": []}, "must be an Outline"),
        (Outline(sections=None), "must be an Outline"),
        (Outline(sections=({"start": 0},)), "sections must start"),
        (Outline(sections=(Section(start=4),)), "sections must start"),
        (Outline(sections=(Section(start=-1),)), "sections must start"),
        (Outline(sections=(Section(start=1.0),)), "sections must start"),
        (Outline(sections=(Section(start=2), Section(start=1))), "in order"),
        (Outline(sections=(Section(start=0, heading=5),)), "heading must be a string"),
        (Outline(sections=(Section(start=0, heading="\ud800"),)), "cannot be stored"),
        (Outline(sections=(Section(start=0, page=0),)), "page must be"),
        (Outline(sections=(Section(start=0, page=True),)), "page must be"),
        (Outline(sections=(Section(start=0),) * 100_001), "100,000 headings"),
        (Outline(blocks=((0, 0),) * 100_001), "100,000 code blocks"),
        (Outline(blocks=((0, 4),)), "blocks must lie"),
        (Outline(blocks=((2, 1),)), "blocks must lie"),
        (Outline(blocks=((0, 2), (1, 3))), "blocks must lie"),
        (Outline(blocks=((0,),)), "blocks must lie"),
    ],
)
def test_a_bad_outline_is_refused(outline, message):
    with pytest.raises(InvalidInputError, match=message):
        Entry.of(Document(text="cat", outline=outline), 2)


@pytest.mark.parametrize("value", [[], "x", {}, {"sections": [{}], "blocks": []}])
def test_json_that_is_no_outline_is_refused(value):
    with pytest.raises(InvalidInputError, match="An outline must"):
        outline_from_json(value)


def test_a_section_keeps_only_the_start_of_a_long_heading():
    assert Section(start=0, heading="x" * 999).heading == "x" * 256
