"""TEI's routes, through the clients that use them."""

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import InferenceClient, constants
from huggingface_hub.errors import HfHubHTTPError
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.embeddings.text_embeddings_inference import TextEmbeddingsInference
from llama_index.postprocessor.tei_rerank import TextEmbeddingInference
from numpy.testing import assert_allclose

from galvan.api.responses import format_ranges as ranges
from tests.models import TEXTS, expected_logits, expected_scores, expected_vectors, sentences


@pytest.fixture
def hub_client(http, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # it would refuse loopback too
    return lambda path="": InferenceClient(f"{http.base_url}{path}", token="unused")


def test_feature_extraction_and_similarity(hub_client, embedder_folder):
    expected = expected_vectors(embedder_folder, TEXTS)
    assert_allclose(hub_client().feature_extraction(TEXTS), expected, atol=1e-5)
    assert_allclose(hub_client("/embed").feature_extraction(TEXTS[1]), expected[1:2], atol=1e-5)
    cosines = hub_client().sentence_similarity(TEXTS[1], TEXTS)
    assert_allclose(cosines, expected @ expected[1], atol=1e-5)


def test_unnormalised_vectors(hub_client, embedder_folder):
    tokens = expected_vectors(
        embedder_folder, TEXTS, output_value="token_embeddings", normalize_embeddings=False
    )
    found = hub_client().feature_extraction(TEXTS, normalize=False)
    assert_allclose(found, [rows.mean(0) for rows in tokens], atol=1e-5)


@pytest.mark.parametrize("name", ["classifier", "topics"])
def test_text_classification(hub_client, heads, name):
    expected = transformers.pipeline("text-classification", str(heads[name]))(TEXTS[1], top_k=None)
    found = hub_client(f"/models/{name}").text_classification(TEXTS[1])
    assert [one.label for one in found] == [one["label"] for one in expected]
    assert_allclose([one.score for one in found], [one["score"] for one in expected], atol=1e-5)


@pytest.mark.parametrize("strategy", ["none", "simple", "first", "average", "max"])
def test_token_classification(hub_client, heads, strategy):
    pipeline = transformers.pipeline("token-classification", str(heads["tagger"]))
    for text in ["The cats of Paris, and a zebra in London.", *sentences(5)]:
        expected = pipeline(text, aggregation_strategy=strategy)
        found = hub_client("/models/tagger/").token_classification(
            text, aggregation_strategy=strategy
        )
        assert expected
        for one, wanted in zip(found, expected, strict=True):
            assert (one.start, one.end) == (wanted["start"], wanted["end"])
            assert (one.entity, one.entity_group) == (
                wanted.get("entity"),
                wanted.get("entity_group"),
            )
            assert one.score == pytest.approx(wanted["score"], abs=1e-5)


def test_question_answering(hub_client, http):
    asked = {"question": "the cat", "context": TEXTS[1]}
    (expected,) = http.post("/v1/answer", json=asked).json()["data"]
    found = hub_client().question_answering(**asked)
    assert (found.answer, found.start, found.end) == tuple(
        expected[k] for k in ("text", "start", "end")
    )


def test_the_client_shows_the_cause(hub_client):
    with pytest.raises(HfHubHTTPError, match="--model NAME=MODEL"):
        hub_client("/models/absent").feature_extraction("a")


@pytest.mark.parametrize("base", ["/", "/models/embedder", "/models/embedder/"])
def test_llama_index_embeddings(http, embedder_folder, base):
    client = TextEmbeddingsInference(model_name="any", base_url=f"{http.base_url}{base}")
    expected = expected_vectors(embedder_folder, TEXTS)
    assert_allclose(client.get_text_embedding_batch(TEXTS), expected, atol=1e-5)


def test_llama_index_reranking(http, reranker_folder):
    texts = [*sentences(100), TEXTS[-1]]
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in texts]
    client = TextEmbeddingInference(base_url=str(http.base_url), top_n=5)
    best = client.postprocess_nodes(nodes, query_str="cat")
    expected = np.sort(expected_scores(reranker_folder, "cat", texts))[::-1][:5]
    assert_allclose([node.score for node in best], expected, atol=1e-5)


def test_rerank_in_both_dialects(http, reranker_folder):
    logits = expected_logits(reranker_folder, "cat", TEXTS)
    body = {"query": "cat", "raw_scores": True}
    bare = http.post("/rerank", json=body | {"texts": TEXTS, "return_text": True}).json()
    assert [(rank["index"], rank["text"]) for rank in bare] == [
        (i, TEXTS[i]) for i in np.argsort(-logits)
    ]
    assert_allclose([rank["score"] for rank in bare], np.sort(logits)[::-1], atol=1e-5)
    results = http.post("/rerank", json=body | {"documents": TEXTS, "top_n": 2}).json()["results"]
    assert [result["index"] for result in results] == list(np.argsort(-logits)[:2])
    assert_allclose([r["relevance_score"] for r in results], np.sort(logits)[:-3:-1], atol=1e-5)


def test_predict_tells_a_pair_from_a_batch(http, heads, reranker_folder):
    pipeline = transformers.pipeline("text-classification", str(heads["classifier"]), top_k=None)
    single, pair = pipeline(["red", {"text": "red", "text_pair": "fish"}])

    def predict(inputs, path="/predict"):
        return http.post(path, json={"inputs": inputs}).json()

    def approx(labels):
        return [one | {"score": pytest.approx(one["score"], abs=1e-5)} for one in labels]

    assert (predict("red"), predict(["red", "fish"])) == (approx(single), approx(pair))
    assert predict([["red"], ["red", "fish"]]) == [approx(single), approx(pair)]
    (score,) = expected_scores(reranker_folder, "red", ["fish"])
    found = predict(["red", "fish"], "/models/reranker/predict")
    assert found == approx([{"label": "LABEL_0", "score": score}])


def test_embed_all(http, embedder_folder):
    expected = expected_vectors(
        embedder_folder, TEXTS, output_value="token_embeddings", normalize_embeddings=False
    )
    found = http.post("/embed_all", json={"inputs": TEXTS}).json()
    for rows, wanted in zip(found, expected, strict=True):
        assert_allclose(rows, torch.as_tensor(wanted), atol=1e-5)


def test_tokenize_decode_and_the_models_own_ids(http, embedder_folder):
    text = "東京 Café cat"
    ids = transformers.AutoTokenizer.from_pretrained(embedder_folder)(text).input_ids
    (tokens,) = http.post("/tokenize", json={"inputs": text}).json()
    assert [token["id"] for token in tokens] == ids
    assert tokens[0] == {
        "id": ids[0],
        "text": "[CLS]",
        "special": True,
        "start": None,
        "stop": None,
    }
    pieces = [text.encode()[token["start"] : token["stop"]].decode() for token in tokens[1:-1]]
    assert pieces == ["東", "京", "C", "a", "f", "é", "cat"]
    assert http.post("/decode", json={"ids": ids}).json() == ["東 京 cafe cat"]
    found = http.post("/embed", json={"inputs": ids}).json()
    assert_allclose(found, expected_vectors(embedder_folder, [text]), atol=1e-5)
    assert http.post("/embed", json={"inputs": [15339]}).status_code == 400


def test_info(http):
    info = http.get("/info").json()
    assert (info["model_type"], info["max_input_length"]) == (
        {"embedding": {"pooling": "mean"}},
        48,
    )
    assert list(http.get("/models/reranker/info").json()["model_type"]) == ["reranker"]


ROUTES = {
    "/v1/embeddings": ("input", lambda reply: [item["embedding"] for item in reply["data"]]),
    "/v1/embed": ("texts", lambda reply: reply["embeddings"]),
    "/v2/embed": ("texts", lambda reply: reply["embeddings"]["float"]),
    "/api/embed": ("input", lambda reply: reply["embeddings"]),
    "/embed": ("inputs", lambda reply: reply),
    "/": ("inputs", lambda reply: reply),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("input_type", ["query", "document", None])
def test_every_route_chooses_the_prompt_and_says_what_it_cut(
    http, prompted_folder, route, input_type
):
    field, vectors = ROUTES[route]
    body = {field: TEXTS, "input_type": input_type, "truncate": None}
    reply = http.post(f"/models/org/prompted{route}", json=body)
    expected = expected_vectors(prompted_folder, TEXTS, prompt_name=input_type or "document")
    assert_allclose(vectors(reply.json()), expected, atol=1e-5)
    assert (reply.headers["x-prompt"], reply.headers["x-truncated"]) == (
        input_type or "document",
        "5",
    )
    refuse = {"truncate": "NONE" if field == "texts" else False}
    assert http.post(route, json={field: TEXTS} | refuse).status_code == 400


def test_the_list_of_cut_inputs_fits_a_header():
    assert ranges([0, 1, 2, 7, 9, 10]) == "0-2,7,9-10"
    assert len(long := ranges(list(range(0, 2048, 2)))) < 2010
    assert long.endswith(",...")


def test_options_count_beside_the_inputs_or_in_parameters(http, prompted_folder, reranker_folder):
    inputs = {"source_sentence": "cat", "sentences": ["dog"]}
    expected = expected_vectors(prompted_folder, ["query: cat", "passage: dog"], prompt="")
    options = {"model": "org/prompted", "input_type": "query"}
    for body in (options, {"parameters": options, "model": None}):
        found = http.post("/similarity", json={"inputs": inputs} | body).json()
        assert found == [pytest.approx(expected[0] @ expected[1], abs=1e-5)]
    refuse = {"inputs": TEXTS, "query": None, "parameters": {"truncate": False}}
    assert "152 tokens" in http.post("/", json=refuse).text
    body = {"query": "cat", "documents": [{"title": "red big fish"}], "rank_fields": ["title"]}
    body |= {"max_tokens_per_doc": 1, "truncation_direction": "Left"}
    (result,) = http.post("/rerank", json=body).json()["results"]
    assert result["relevance_score"] == pytest.approx(
        expected_scores(reranker_folder, "cat", ["fish"])[0], abs=1e-5
    )


def test_an_unknown_model_in_the_url_is_named(http):
    assert "'org/absent' (models: embedder" in http.get("/models/org/absent/info").json()["error"]
    reply = http.post("/models/absent/v1/embeddings", json={"input": "a"})
    assert "'absent'" in reply.json()["error"]["message"]
