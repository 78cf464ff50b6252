"""Serving on a real GPU. These need onnxruntime-gpu; torch only makes models and references."""

import json
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from galvan import Database, Document, Engine, EngineSettings, ExportOptions
from galvan.search.stores.sqlite import gpu_count
from galvan_core.runtime.onnx.device import providers
from tests import models
from tests.models import TEXTS, expected_logits, expected_vectors, sentences
from tests.servers import check_serves, galvan, serving_process

# With the package installed, a card that it cannot use is a failure and not a reason to skip.
pytestmark = pytest.mark.skipif(
    "CUDAExecutionProvider" not in providers(), reason="onnxruntime-gpu is not installed (make gpu)"
)

TOLERANCES = {"float32": 1e-4, "float16": 1e-2}
FAMILIES = ["bert", "roberta", "mpnet", "albert", "distilbert", "electra", "modernbert"]
FAMILIES += ["llama", "qwen3", "gemma3_text", "deberta-v2"]


def on(device):
    return Engine(settings=EngineSettings(device=device, cache_mb=0))


def used_megabytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("family", FAMILIES)
def test_vectors_agree_with_sentence_transformers(tmp_path, family, precision):
    folder = models.sentence_model(tmp_path, family)
    texts = TEXTS + sentences(900, longest=40)
    with on("cuda") as engine:
        embedder = engine.load(folder, options=ExportOptions(precision=precision))
        together = embedder.embed(texts).vectors
        alone = np.concatenate([embedder.embed([text]).vectors for text in TEXTS])
    expected = expected_vectors(folder, texts)
    assert_allclose(together, expected, atol=TOLERANCES[precision])
    assert_allclose(alone, expected[: len(TEXTS)], atol=TOLERANCES[precision])


@pytest.mark.parametrize("precision", TOLERANCES)
def test_a_reranker_agrees_with_sentence_transformers(reranker_folder, precision):
    with on("cuda") as engine:
        reranker = engine.load(reranker_folder, options=ExportOptions(precision=precision))
        logits = reranker.rerank("red fish", TEXTS).logits
    expected = expected_logits(reranker_folder, "red fish", TEXTS)
    assert_allclose(logits, expected, atol=TOLERANCES[precision])


def test_every_head_and_layer_agrees_with_the_cpu(heads):
    def first_layer(device, folder):
        with on(device) as engine:  # Loading compares the head's outputs with the CPU's.
            return engine.load(folder).token_vectors([TEXTS[1]], layer=1)[0].vectors

    for folder in heads.values():
        assert_allclose(first_layer("cuda", folder), first_layer("cpu", folder), atol=0.03)


def test_only_a_tuned_graph_is_float16_unless_asked(embedder_folder):
    expected = expected_vectors(embedder_folder, TEXTS)
    cases = [(None, None, "float16"), ("traced", None, "float32"), ("traced", "float16", "float16")]
    for method, asked, precision in cases:
        with on("auto") as engine:
            options = ExportOptions(method=method, precision=asked)
            embedder = engine.load(embedder_folder, options=options)
            assert (embedder.device, embedder.manifest.precision) == ("cuda:0", precision)
            assert_allclose(embedder.embed(TEXTS).vectors, expected, atol=TOLERANCES[precision])


def test_a_long_input_of_an_odd_length_is_right_and_takes_little_memory(tmp_path):
    """Unfused, one layer's scores alone would take 16 heads x 8,191 x 8,191 x 4 bytes: 4.3 GB."""
    shape = {"hidden_size": 128, "num_attention_heads": 16, "max_position_embeddings": 8192}
    folder = models.checkpoint(tmp_path, "modernbert", **shape)
    text = " ".join(sentences(3000))

    def embed(device):
        with on(device) as engine:
            embedder = engine.load(folder, options=ExportOptions(max_length=8191))
            result = embedder.embed([text])
            assert result.tokens == 8191
            return result.vectors, used_megabytes()

    expected, before = embed("cpu")
    vectors, after = embed("cuda")
    assert_allclose(vectors, expected, atol=TOLERANCES["float16"])
    assert after - before < 2500


@pytest.mark.skipif(not gpu_count(), reason="FAISS has no GPU")
def test_exact_search_ranks_as_numpy_does(embedder_folder, tmp_path):
    texts = list(dict.fromkeys(sentences(500)))
    queries = sentences(20, seed=1)
    with on("cuda") as engine, Database(tmp_path, engine) as database:
        embedder = engine.load(embedder_folder, options=ExportOptions(precision="float32"))
        collection = database.create("notes", chunking=False)
        collection.upsert([Document(text=text, id=str(index)) for index, text in enumerate(texts)])
        best = [int(ids[0]) for ids in collection.rank_all(queries, k=5)]
        scores = embedder.embed(queries).vectors @ embedder.embed(texts).vectors.T
    assert_allclose(scores[np.arange(len(queries)), best], scores.max(axis=1), atol=1e-3)


def test_doctor_prints_only_json_and_finds_the_card():
    assert json.loads(galvan("doctor", "--json").stdout)["cuda"] == "works"


def test_the_server_serves(embedder_folder, tmp_path):
    flags = ["--model", embedder_folder, "--data", tmp_path, "--no-token-ids", "--device", "cuda"]
    with serving_process(*flags) as (_, http):
        check_serves(http)
