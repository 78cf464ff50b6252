from itertools import product

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from galvan import Engine
from galvan.engine.windows import windows
from tests import models
from tests.models import TEXTS


def original(folder, head, *texts):
    kind = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    with torch.no_grad():
        return inputs, kind.from_pretrained(folder)(**inputs, output_hidden_states=True)


def token_embeddings(http, text, **options):
    return http.post("/v1/token-embeddings", json={"input": [text]} | options).json()["data"][0]


@pytest.mark.parametrize("layer", [0, 2, -1])
def test_tokens_and_spans_count_code_points(http, embedder_folder, layer):
    text = "🙂 東京 river banks"
    found = token_embeddings(http, text, spans=[[[11, 16], [12, 13]]], layer=layer)
    expected = original(embedder_folder, "", text)[1].hidden_states[layer][0, 1:-1]
    places = [(token["text"], token["start"], token["end"]) for token in found["tokens"]]
    assert places == [
        ("🙂", 0, 1),
        ("東", 2, 3),
        ("京", 3, 4),
        ("river", 5, 10),
        ("bank", 11, 15),
        ("s", 15, 16),
    ]
    assert_allclose([token["embedding"] for token in found["tokens"]], expected, atol=1e-5)
    spans = [span["embedding"] for span in found["spans"]]
    assert_allclose(spans, [expected[4:].mean(0), expected[4]], atol=1e-5)


def test_the_prompt_is_context_but_not_part_of_the_text(http, prompted_folder):
    found = token_embeddings(http, "red fish", model="org/prompted", input_type="query")["tokens"]
    expected = original(prompted_folder, "", "query: red fish")[1].last_hidden_state[0, 3:-1]
    assert [(token["start"], token["end"]) for token in found] == [(0, 3), (4, 8)]
    assert_allclose([token["embedding"] for token in found], expected, atol=1e-5)


def test_a_long_text_is_read_whole_through_windows(http, embedder_folder):
    words = TEXTS[-1].split()
    found = token_embeddings(http, TEXTS[-1])["tokens"]
    assert [token["text"] for token in found] == words
    for token, start in [(3, 0), (39, 0), (40, 35), (149, 105)]:  # windows of 46 that share 11
        window = " ".join(words[start : start + 46])
        expected = original(embedder_folder, "", window)[1].last_hidden_state[0, 1 + token - start]
        assert_allclose(found[token]["embedding"], expected, atol=1e-5)


@given(length=st.integers(0, 500), room=st.integers(2, 60), share=st.floats(0, 0.5))
def test_windows_cover_every_token_and_each_adds_some(length, room, share):
    spans = windows(length, room, int(room * share))
    assert {i for start, end in spans for i in range(start, end)} == set(range(length))
    assert all(end - start <= room for start, end in spans)
    assert len({end for _, end in spans}) == len(spans)


def test_offsets_of_a_byte_level_tokenizer_leave_out_spaces(tmp_path):
    with Engine(models.checkpoint(tmp_path, "roberta")) as engine:
        (text,) = engine.embedder().token_vectors(["the cat sat"])
    assert [text.text[start:end] for start, end in text.offsets] == ["the", "cat", "sat"]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"layer": 4}, 400, "-4 to 3"),
        ({"spans": [[[0, 99]]]}, 400, "within its text"),
        ({"spans": [[[3, 4]]]}, 400, "holds no token"),
        ({"spans": [[], []]}, 400, "one list for each"),
        ({"span": []}, 400, "span: Extra inputs"),
        ({"input": "a " * 17_000}, 413, "16,384 tokens"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_token_requests(http, options, status, cause):
    reply = http.post("/v1/token-embeddings", json={"input": "red fish"} | options)
    assert (reply.status_code, cause in reply.text) == (status, True)


def test_classify(http, heads):
    pipeline = transformers.pipeline(
        "text-classification", str(heads["classifier"]), truncation=True
    )
    reply = http.post("/v1/classify", json={"input": TEXTS, "top_k": 1}).json()
    assert reply["truncated"] == [5]
    for (found,), wanted in zip(reply["data"], pipeline(TEXTS), strict=True):
        assert found == wanted | {"score": pytest.approx(wanted["score"], abs=1e-5)}


def test_tag_reaches_the_end_of_a_long_text(http):
    empty, tags = http.post("/v1/tag", json={"input": ["", TEXTS[-1]]}).json()["data"]
    assert empty == []
    assert all(tag["text"] == TEXTS[-1][tag["start"] : tag["end"]] for tag in tags)
    assert tags[-1]["end"] > 0.9 * len(TEXTS[-1])


def test_electra_gives_each_tokens_chance_of_replacement(http, heads):
    (tags,) = http.post("/v1/tag", json={"input": TEXTS[1], "model": "electra"}).json()["data"]
    expected = original(heads["electra"], "PreTraining", TEXTS[1])[1].logits[0, 1:-1].sigmoid()
    assert [tag["text"] for tag in tags] == ["The", "cat", "sat", "on", "the", "mat", "."]
    assert_allclose([tag["score"] for tag in tags], expected, atol=1e-5)


@pytest.mark.parametrize("length", [10, 150])
def test_answers_equal_a_search_of_every_span_in_every_window(http, heads, length):
    words, best = TEXTS[-1].split()[:length], {}
    for first in range(0, max(length - 21, 1), 22):  # windows of 43 that share 21
        window = " ".join(words[first : first + 43])
        inputs, output = original(heads["answerer"], "QuestionAnswering", "red fish", window)
        context = [i for i, text in enumerate(inputs.sequence_ids()) if text == 1]
        starts, ends = (
            x[0, [0, *context]].softmax(0)[1:] for x in (output.start_logits, output.end_logits)
        )
        for a, b in product(range(len(context)), repeat=2):
            if 0 <= b - a < 15:
                span = (first + a, first + b + 1)
                best[span] = max(best.get(span, 0), float(starts[a] * ends[b]))
    expected = sorted(best, key=best.get, reverse=True)[:3]
    body = {"question": "red fish", "context": " ".join(words), "top_k": 3}
    found = http.post("/v1/answer", json=body).json()["data"]
    assert [answer["text"] for answer in found] == [" ".join(words[a:b]) for a, b in expected]
    assert np.allclose(
        [answer["score"] for answer in found], [best[s] for s in expected], atol=1e-6
    )


def test_no_context_has_no_answer_and_a_long_question_is_refused(http):
    assert http.post("/v1/answer", json={"question": "a", "context": ""}).json()["data"] == []
    assert http.post("/v1/answer", json={"question": TEXTS[-1], "context": "a"}).status_code == 400
