"""Traced models and adopted ONNX files."""

import shutil

import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import SentenceTransformer

from galvan import Engine, ExportOptions
from galvan.errors import ModelError
from galvan_export.cache import find_bundle
from galvan_export.exporter import export
from galvan_export.verify import original
from tests import models
from tests.models import TEXTS, expected_logits, expected_vectors

pytestmark = pytest.mark.filterwarnings("ignore")  # the older exporter, which Optimum uses, is loud


def with_onnx_file(source, folder, outputs, inputs=("input_ids", "attention_mask"), opset=14):
    """A copy of a model whose only weights are an ONNX file. `outputs` computes them by name."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    example = {name: torch.ones((2, 5), dtype=torch.int32) for name in inputs}
    example["attention_mask"][1, 3:] = 0

    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.outputs = outputs

        def forward(self, *values):
            return tuple(self.outputs(dict(zip(inputs, values, strict=True))).values())

    results = outputs(dict(example))
    axes = {
        name: {0: "batch"} | ({1: "length"} if name in inputs or value.ndim == 3 else {})
        for name, value in (example | results).items()
    }
    (folder / "onnx").mkdir()
    torch.onnx.export(
        Wrapper().eval(),
        tuple(example.values()),
        folder / "onnx/model.onnx",
        input_names=list(inputs),
        output_names=list(results),
        dynamic_axes=axes,
        opset_version=opset,
        dynamo=False,
    )
    return folder


class Picked(torch.nn.Module):
    def __init__(self, folder, *names):
        super().__init__()
        self.model = SentenceTransformer(str(folder), model_kwargs={"attn_implementation": "eager"})
        self.names = names

    def forward(self, features):
        features = self.model(features)
        return {name: features[name] for name in self.names}


def embed(folder, **options):
    with Engine() as engine:
        embedder = engine.load(folder, options=ExportOptions(**options))
        return embedder.manifest, embedder.embed(TEXTS).vectors


@pytest.mark.parametrize(
    "outputs",
    [["token_embeddings"], ["sentence_embedding"], ["token_embeddings", "sentence_embedding"]],
)
@pytest.mark.parametrize("declares_pooling", [True, False])
def test_an_adopted_file_is_pooled_exactly_once(tmp_path, outputs, declares_pooling):
    pooling = "max" if declares_pooling or "sentence_embedding" in outputs else "mean"
    source = models.sentence_model(tmp_path, pooling=pooling)
    folder = with_onnx_file(source, tmp_path / "onnx", Picked(source, *outputs))
    if not declares_pooling:
        (folder / "modules.json").unlink()
    manifest, vectors = embed(folder)
    assert manifest.method == "adopted"
    assert_allclose(vectors, expected_vectors(source, TEXTS), atol=1e-5)


def test_an_adopted_file_in_float16_but_not_int8(tmp_path, embedder_folder):
    picked = Picked(embedder_folder, "token_embeddings")
    folder = with_onnx_file(embedder_folder, tmp_path / "onnx", picked, opset=17)
    _, vectors = embed(folder, precision="float16")
    assert_allclose(vectors, expected_vectors(embedder_folder, TEXTS), atol=3e-3)
    with pytest.raises(ModelError, match="int8 needs the tuned graph"):
        embed(folder, precision="int8")


def test_a_file_whose_vectors_depend_on_the_batch_is_refused(tmp_path, embedder_folder):
    picked = Picked(embedder_folder, "token_embeddings")
    folder = with_onnx_file(embedder_folder, tmp_path / "onnx", picked)
    quantize_dynamic(folder / "onnx/model.onnx", folder / "onnx/model.onnx")
    with pytest.raises(ModelError, match="with the rest of its batch"):
        embed(folder)


def test_an_unknown_input_is_refused_by_name(tmp_path, embedder_folder):
    def outputs(features):
        return {"vector": sum(features.values()).float()}

    inputs = ("input_ids", "attention_mask", "task_id")
    with pytest.raises(ModelError, match="task_id"):
        embed(with_onnx_file(embedder_folder, tmp_path / "onnx", outputs, inputs))


@pytest.mark.slow
def test_a_family_with_no_tuned_graph_is_traced(tmp_path):
    folder = models.sentence_model(tmp_path, "gpt2", pooling="lasttoken")
    manifest, vectors = embed(folder)
    assert (manifest.method, manifest.checks["original_worst"] < 1e-4) == ("traced", True)
    assert_allclose(vectors, expected_vectors(folder, TEXTS), atol=1e-5)


@pytest.mark.slow
def test_a_traced_reranker_from_pickled_weights(tmp_path, reranker_folder):
    folder = shutil.copytree(reranker_folder, tmp_path / "model")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with Engine(folder) as engine:
        assert engine.reranker().manifest.method == "traced"
        logits = engine.reranker().rerank("red fish", TEXTS).logits
    assert_allclose(logits, expected_logits(reranker_folder, "red fish", TEXTS), atol=1e-5)


def test_without_torch_the_error_names_the_cause_and_the_extra(tmp_path, monkeypatch):
    folder = models.checkpoint(tmp_path)
    models.edit_json(folder / "config.json", position_embedding_type="relative_key")
    monkeypatch.setattr(original, "installed", lambda *_: False)
    with pytest.raises(ModelError, match=r"relative_key.*\[train\]"):
        find_bundle(str(folder))


@pytest.mark.parametrize("head", ["TokenClassification", "QuestionAnswering"])
def test_token_heads_are_checked_against_the_original(tmp_path, head):
    folder = models.checkpoint(tmp_path / "model", "electra", head)
    checks = export(folder, tmp_path / "bundle").manifest.checks
    assert checks["original_worst"] < 1e-4


def test_a_stale_onnx_file_beside_newer_weights_is_refused(tmp_path, embedder_folder):
    picked = Picked(embedder_folder, "token_embeddings")
    folder = with_onnx_file(embedder_folder, tmp_path / "onnx", picked)
    shutil.copy(models.checkpoint(tmp_path / "newer", seed=1) / "model.safetensors", folder)
    with pytest.raises(ModelError, match="distance from the original"):
        embed(folder, method="adopted")


def test_transformers_alone_can_check_a_plain_embedder(tmp_path, embedder_folder, monkeypatch):
    monkeypatch.setattr(original, "installed", lambda *names: "sentence_transformers" not in names)
    assert export(embedder_folder, tmp_path).manifest.checks["original_worst"] < 1e-4
