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


def run_transformers(folder, head, *texts):
    """Return the outputs of the checkpoint in transformers, for one text or a pair."""
    auto_class = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    with torch.no_grad():
        return auto_class.from_pretrained(folder)(**inputs, output_hidden_states=True)


def token_embeddings(http, text, **options):
    return http.post("/v1/token-embeddings", json={"input": [text]} | options).json()["data"][0]


@pytest.mark.parametrize("layer", [0, 2, -1])
def test_tokens_and_spans_count_code_points(http, embedder_folder, layer):
    text = "🙂 東京 river banks"
    actual = token_embeddings(http, text, spans=[[[11, 16], [12, 13]]], layer=layer)
    expected = run_transformers(embedder_folder, "", text).hidden_states[layer][0, 1:-1]
    pieces = [(token["text"], token["start"], token["end"]) for token in actual["tokens"]]
    assert pieces == [
        ("🙂", 0, 1),
        ("東", 2, 3),
        ("京", 3, 4),
        ("river", 5, 10),
        ("bank", 11, 15),
        ("s", 15, 16),
    ]
    assert_allclose([token["embedding"] for token in actual["tokens"]], expected, atol=1e-5)
    spans = [span["embedding"] for span in actual["spans"]]
    assert_allclose(spans, [expected[4:].mean(0), expected[4]], atol=1e-5)


def test_the_prompt_is_context_but_not_part_of_the_text(http, prompted_folder):
    actual = token_embeddings(http, "red fish", model="org/prompted", input_type="query")["tokens"]
    expected = run_transformers(prompted_folder, "", "query: red fish").last_hidden_state[0, 3:-1]
    assert [(token["start"], token["end"]) for token in actual] == [(0, 3), (4, 8)]
    assert_allclose([token["embedding"] for token in actual], expected, atol=1e-5)


def test_a_long_text_is_read_whole_through_windows(http, embedder_folder):
    words = TEXTS[-1].split()
    actual = token_embeddings(http, TEXTS[-1])["tokens"]
    assert [token["text"] for token in actual] == words
    # Windows of 46 tokens overlap by 11.
    for token, start in [(3, 0), (39, 0), (40, 35), (149, 105)]:
        window = " ".join(words[start : start + 46])
        output = run_transformers(embedder_folder, "", window)
        expected = output.last_hidden_state[0, 1 + token - start]
        assert_allclose(actual[token]["embedding"], expected, atol=1e-5)


@given(length=st.integers(0, 500), size=st.integers(2, 60), share=st.floats(0, 0.5))
def test_windows_cover_every_token_and_each_adds_some(length, size, share):
    spans = windows(length, size, int(size * share))
    covered = set()
    for start, end in spans:
        covered.update(range(start, end))
    assert covered == set(range(length))
    assert all(end - start <= size for start, end in spans)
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
    assert reply.status_code == status
    assert cause in reply.text


def test_classify(http, heads):
    pipeline = transformers.pipeline(
        "text-classification", str(heads["classifier"]), truncation=True
    )
    reply = http.post("/v1/classify", json={"input": TEXTS, "top_k": 1}).json()
    assert reply["truncated"] == [5]
    for (actual,), expected in zip(reply["data"], pipeline(TEXTS), strict=True):
        assert actual == expected | {"score": pytest.approx(expected["score"], abs=1e-5)}


def test_a_long_text_is_tagged_as_transformers_tags_its_windows(http, heads):
    pipeline = transformers.pipeline("token-classification", str(heads["tagger"]), ignore_labels=[])
    words = TEXTS[-1].split()  # Each of these 150 words is one token.
    tokens = []
    # Windows of 46 tokens overlap by 11. A token is tagged in the one where it has most context.
    for window_start, first, end in [(0, 0, 40), (35, 40, 75), (70, 75, 110), (105, 110, 150)]:
        window = " ".join(words[window_start : window_start + 46])
        window_offset = sum(len(word) + 1 for word in words[:window_start])
        for token in pipeline(window)[first - window_start : end - window_start]:
            token["start"] += window_offset
            token["end"] += window_offset
            tokens.append(token)
    expected = [
        {
            "label": entity["entity_group"],
            "score": pytest.approx(entity["score"], abs=1e-5),
            "text": entity["word"],
            "start": entity["start"],
            "end": entity["end"],
        }
        for entity in pipeline.group_entities(tokens)
        if entity["entity_group"] != "O"
    ]

    empty, tags = http.post("/v1/tag", json={"input": ["", TEXTS[-1]]}).json()["data"]
    assert empty == []
    assert tags == expected
    assert tags[-1]["end"] > 0.9 * len(TEXTS[-1])


def test_electra_gives_each_tokens_probability_of_replacement(http, heads):
    (tags,) = http.post("/v1/tag", json={"input": TEXTS[1], "model": "electra"}).json()["data"]
    expected = run_transformers(heads["electra"], "PreTraining", TEXTS[1]).logits[0, 1:-1].sigmoid()
    assert [tag["text"] for tag in tags] == ["The", "cat", "sat", "on", "the", "mat", "."]
    assert_allclose([tag["score"] for tag in tags], expected, atol=1e-5)


def score_every_span(folder, question, words):
    """Map each range of up to 15 words to the best score that it gets in any window."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    scores = {}
    # Windows of 43 tokens overlap by 21.
    for window_start in range(0, max(len(words) - 21, 1), 22):
        window = " ".join(words[window_start : window_start + 43])
        output = run_transformers(folder, "QuestionAnswering", question, window)
        sequence_ids = tokenizer(question, window).sequence_ids()
        context = [index for index, sequence in enumerate(sequence_ids) if sequence == 1]
        start_scores = output.start_logits[0, [0, *context]].softmax(0)[1:]
        end_scores = output.end_logits[0, [0, *context]].softmax(0)[1:]
        for first, last in product(range(len(context)), repeat=2):
            if 0 <= last - first < 15:
                span = (window_start + first, window_start + last + 1)
                score = float(start_scores[first] * end_scores[last])
                scores[span] = max(scores.get(span, 0), score)
    return scores


@pytest.mark.parametrize("length", [10, 150])
def test_answers_equal_a_search_of_every_span_in_every_window(http, heads, length):
    words = TEXTS[-1].split()[:length]
    scores = score_every_span(heads["answerer"], "red fish", words)
    best_spans = sorted(scores, key=scores.get, reverse=True)[:3]
    body = {"question": "red fish", "context": " ".join(words), "top_k": 3}
    answers = http.post("/v1/answer", json=body).json()["data"]
    expected_texts = [" ".join(words[start:end]) for start, end in best_spans]
    expected_scores = [scores[span] for span in best_spans]
    assert [answer["text"] for answer in answers] == expected_texts
    assert np.allclose([answer["score"] for answer in answers], expected_scores, atol=1e-6)


def test_no_context_has_no_answer_and_a_long_question_is_refused(http):
    assert http.post("/v1/answer", json={"question": "a", "context": ""}).json()["data"] == []
    assert http.post("/v1/answer", json={"question": TEXTS[-1], "context": "a"}).status_code == 400
