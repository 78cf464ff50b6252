"""Sparse and multi-vector models and modular rerankers, against sentence-transformers."""

import json
import shutil

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from sentence_transformers import MultiVectorEncoder, SparseEncoder

from galvan import Database, Document, Engine, EngineSettings, ExportOptions
from galvan.engine import model as engine_model
from galvan.engine.caller import Caller
from galvan.errors import ModelError
from galvan_export.cache import find_bundle
from galvan_export.exporter import export
from galvan_export.graph import maxima
from tests import models, output_models
from tests.models import TEXTS, edit_json, expected_logits
from tests.output_models import dense_form

BATCHES = [TEXTS, *([text] for text in TEXTS)]
PYLATE_CONFIG = {
    "model_type": "ColBERT",
    "query_prefix": "[unused0]",
    "document_prefix": "[unused1] ",
    "query_length": 12,
    "document_length": 30,
    "attend_to_expansion_tokens": False,
    "skiplist_words": [".", "the"],
}


def on_each_runtime(folder, **options):
    for runtime in ("onnx", "native"):
        with Engine(settings=EngineSettings(runtime=runtime, cache_mb=0)) as engine:
            yield engine.load(folder, options=ExportOptions(**options))


def in_batch_and_alone(embedder, side):
    return [row for batch in BATCHES for row in embedder.embed(batch, input_type=side).vectors]


def assert_sparse_vectors(folder, **options):
    original = SparseEncoder(str(folder))
    for embedder in on_each_runtime(folder, **options):
        for side in ("query", "document"):
            expected = getattr(original, f"encode_{side}")(TEXTS * 2).to_dense().numpy()
            vectors = dense_form(in_batch_and_alone(embedder, side), expected.shape[1])
            assert_allclose(vectors, expected, atol=1e-4)


def assert_multi_vectors(folder):
    original = MultiVectorEncoder(str(folder))
    queries = original.encode_query(TEXTS * 2)
    documents = original.encode_document(TEXTS * 2)
    scores = original.similarity(queries[1:2], documents)[0]
    for embedder in on_each_runtime(folder):
        for side, expected in (("query", queries), ("document", documents)):
            for matrix, wanted in zip(in_batch_and_alone(embedder, side), expected, strict=True):
                assert_allclose(matrix, wanted, atol=1e-4)
        assert_allclose(embedder.rerank(TEXTS[1], TEXTS * 2).logits, scores, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {"prompts": {"query": "query: "}, "max_active_dims": 20}),
        ("distilbert", {"activation": "log1p_relu"}),
        ("roberta", {"config": {"tie_word_embeddings": False}}),
        ("modernbert", {}),
        ("electra", {}),
        ("albert", {}),
        ("mpnet", {}),
    ],
)
def test_splade(tmp_path, monkeypatch, family, settings):
    monkeypatch.setattr(maxima, "_BLOCK_OUTPUTS", 50)
    assert_sparse_vectors(output_models.splade(tmp_path, family, **settings))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {}),
        ("bert", {"attend": True, "strategy": "min", "similarity": "meanmaxsim"}),
        ("modernbert", {"config": {"local_attention": 28}}),
    ],
)
def test_colbert(tmp_path, family, settings):
    assert_multi_vectors(output_models.colbert(tmp_path, family, **settings))


@pytest.mark.parametrize("metadata", [None, {"query_maxlen": 12, "doc_maxlen": 20}])
def test_a_colbert_from_stanfords_library(tmp_path, metadata):
    assert_multi_vectors(output_models.stanford_colbert(tmp_path, metadata))


def test_a_colbert_from_pylate(tmp_path, output_folders):
    folder = shutil.copytree(output_folders["multi"], tmp_path / "model")
    shutil.copy(output_models.stanford_colbert(tmp_path / "other") / "tokenizer.json", folder)
    transformer, dense, *_ = json.loads((folder / "modules.json").read_text())
    modules = [transformer, dense | {"type": "pylate.models.Dense.Dense"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 29}')
    (folder / "config_sentence_transformers.json").write_text(json.dumps(PYLATE_CONFIG))
    assert_multi_vectors(folder)


@pytest.mark.parametrize(("family", "pooling"), [("modernbert", "cls"), ("bert", "mean")])
def test_a_modular_reranker(tmp_path, family, pooling):
    folder = output_models.modular_reranker(tmp_path, family, pooling)
    expected = expected_logits(folder, "red fish", TEXTS * 2)
    for reranker in on_each_runtime(folder):
        logits = [reranker.rerank("red fish", batch).logits for batch in BATCHES]
        assert_allclose(np.concatenate(logits), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["sparse", "multi", "modular"])
def test_int8_passes_the_checks_against_the_original(tmp_path, output_folders, kind):
    folder = output_folders.get(kind) or output_models.modular_reranker(tmp_path)
    checks = export(folder, tmp_path / "out", ExportOptions(precision="int8")).manifest.checks
    assert 1e-4 < checks["original_mean"] == pytest.approx(checks["float32_mean"], rel=0.01)


def test_splades_memory_is_far_below_that_of_all_its_logits(tmp_path):
    sizes = {"vocab_size": 40_000, "max_position_embeddings": 2048, "num_hidden_layers": 1}
    folder = models.checkpoint(tmp_path, "bert", "MaskedLM", **sizes)
    for embedder in on_each_runtime(folder, task="sparse", max_length=2048):
        before = psutil.Process().memory_info().rss
        assert embedder.embed(["cat " * 3000]).tokens == 2048
        # Both runtimes keep their working memory.
        assert psutil.Process().memory_info().rss - before < 2048 * 40_000 * 4 / 2


def test_a_masked_language_model_is_splade_only_by_its_name_or_its_task(tmp_path):
    plain = models.checkpoint(tmp_path / "bert-sparse-90", "bert", "MaskedLM")
    named = shutil.copytree(plain, tmp_path / "Splade_PP")
    assert_sparse_vectors(named)
    assert find_bundle(str(plain), ExportOptions(task="sparse")).manifest.task == "sparse"
    embedder = find_bundle(str(plain)).manifest
    assert (embedder.task, embedder.pooling.modes, embedder.format) == ("embed", ("mean",), 1)
    assert (
        find_bundle(str(named), ExportOptions(task="embed")).manifest.space_id == embedder.space_id
    )


def test_a_bare_encoder_that_is_named_colbert_is_refused(tmp_path):
    with pytest.raises(ModelError, match="named as a ColBERT"):
        find_bundle(str(models.checkpoint(tmp_path / "my-colbert")))


@pytest.mark.parametrize(
    ("kind", "file", "change"),
    [
        ("sparse", "1_SpladePooling/config.json", {"pooling_strategy": "sum"}),
        ("multi", "2_MultiVectorMask/config.json", {"keep_only_token_ids": [7]}),
        ("multi", "config_sentence_transformers.json", {"truncate_dim": 8}),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, output_folders, kind, file, change):
    folder = shutil.copytree(output_folders[kind], tmp_path / "model")
    edit_json(folder / file, **change)
    with pytest.raises(ModelError, match=next(iter(change))):
        find_bundle(str(folder))


@pytest.mark.parametrize("kind", ["sparse", "multi"])
def test_declared_modules_are_never_read_as_an_embedder(output_folders, kind):
    with pytest.raises(ModelError, match=f"are for {kind}, not embed"):
        find_bundle(str(output_folders[kind]), ExportOptions(task="embed"))


def test_reranking_holds_only_a_few_documents_vectors_at_a_time(outputs_engine, monkeypatch):
    documents = models.sentences(300)
    reranker = outputs_engine.reranker("multi")
    expected = reranker.rerank("cat", documents).logits
    monkeypatch.setattr(engine_model, "_PART_BYTES", 50_000)
    caller = Caller()
    sizes = []
    caller.wait = lambda future, _: (sizes.append(caller.memory.size), future.result())
    outputs_engine.workers.cache.clear()
    with caller.calling():
        assert_allclose(reranker.rerank("cat", documents).logits, expected, atol=1e-5)
    assert 50_000 < max(sizes) < 80_000


def test_a_search_is_reranked_by_max_sim(outputs_engine, tmp_path):
    texts = models.sentences(8)
    with Database(tmp_path, outputs_engine) as database:
        notes = database.create("notes")
        notes.upsert([Document(id=str(index), text=text) for index, text in enumerate(texts)])
        hits = notes.search("red fish", rerank=True)
    logits = (
        outputs_engine.reranker().rerank("red fish", [texts[int(hit.id)] for hit in hits]).logits
    )
    assert_allclose([hit.scores.rerank for hit in hits], logits / 16, atol=1e-5)
