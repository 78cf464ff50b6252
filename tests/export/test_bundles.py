"""Finding, caching and identifying bundles."""

import shutil

import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from galvan import Engine, EngineSettings, ExportOptions
from galvan.errors import ModelError
from galvan_export import methods
from galvan_export.cache import find_bundle
from galvan_export.checkpoint.source import ModelFiles, local_source
from galvan_export.exporter import export
from tests import models


def test_a_hub_model_needs_no_network_once_exported(embedder_folder, monkeypatch):
    local = local_source(str(embedder_folder))
    with monkeypatch.context() as patch:
        downloaded = ModelFiles("org/tiny", local.folder, local.files, "abc")
        patch.setattr(methods, "find_source", lambda *_, **__: downloaded)
        first = find_bundle("org/tiny")
    assert (first.manifest.source, first.manifest.revision) == ("org/tiny", "abc")
    assert find_bundle("org/tiny") == first


def test_a_folder_is_exported_again_when_it_changes(tmp_path):
    first = find_bundle(str(models.checkpoint(tmp_path, seed=0)))
    assert find_bundle(str(tmp_path)).path == first.path
    second = find_bundle(str(models.checkpoint(tmp_path, seed=1)))
    assert second.manifest.space_id != first.manifest.space_id


def test_the_space_follows_what_changes_vectors(tmp_path, embedder_folder):
    def space(folder=embedder_folder, **options):
        return find_bundle(str(folder), ExportOptions(**options)).manifest.space_id

    copy = shutil.copytree(embedder_folder, tmp_path / "copy")
    (copy / "README.md").write_text("notes")
    assert space(copy) == space() == space(pooling="mean")
    others = [space(pooling="cls"), space(max_length=16), space(prompts={"query": "q: "})]
    assert len({space(), *others}) == 4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sharded_half_precision_weights(tmp_path, dtype):
    folder = models.checkpoint(tmp_path)
    model = transformers.AutoModel.from_pretrained(folder).to(dtype)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="20KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    stale = models.checkpoint(tmp_path / "earlier", seed=1) / "model.safetensors"
    stale.rename(folder / "model-00099-of-00099.safetensors")
    ids = transformers.AutoTokenizer.from_pretrained(folder)("red fish", return_tensors="pt")
    expected = model.float()(**ids).last_hidden_state.mean(1).detach()
    with Engine(folder) as engine:
        vectors = engine.embedder().embed(["red fish"], normalize=False).vectors
    assert_allclose(vectors, expected, atol=1e-5)


def test_a_failed_export_leaves_the_old_bundle(tmp_path, embedder_folder):
    out = tmp_path / "out" / "bundle"
    good = export(str(embedder_folder), out)
    broken = models.checkpoint(tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="Cannot read the weights"):
        export(str(broken), out)
    assert find_bundle(str(out)) == good
    assert list(out.parent.iterdir()) == [out]


def test_export_never_replaces_other_files(tmp_path, embedder_folder):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(ModelError, match="other than a bundle"):
        export(str(embedder_folder), tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_a_bundle_refuses_options_that_it_was_not_built_with(tmp_path, embedder_folder):
    export(str(embedder_folder), tmp_path)
    assert find_bundle(str(tmp_path), ExportOptions(pooling="mean")).path == tmp_path
    with pytest.raises(ModelError, match="built with pooling mean, not cls"):
        find_bundle(str(tmp_path), ExportOptions(pooling="cls"))


def test_a_newer_format_is_refused(tmp_path, embedder_folder):
    export(str(embedder_folder), tmp_path)
    models.edit_json(tmp_path / "galvan.json", format=99)
    with pytest.raises(ModelError, match="Upgrade Galvan"):
        find_bundle(str(tmp_path))


@pytest.mark.parametrize(
    ("runtime", "file"),
    [
        ("auto", "galvan.json"),
        ("auto", "tokenizer.json"),
        ("onnx", "task.onnx"),
        ("onnx", "weights.bin"),
        ("native", "architecture.json"),
        ("native", "weights.bin"),
    ],
)
def test_a_damaged_bundle_says_so(tmp_path, embedder_folder, runtime, file):
    export(str(embedder_folder), tmp_path)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:100])
    with pytest.raises(ModelError, match="is damaged"):
        Engine(tmp_path, settings=EngineSettings(runtime=runtime))


@pytest.mark.parametrize(
    ("model", "message"),
    [("./absent/model", "neither a folder nor a hub name"), ("org/absent", "Check the name")],
)
def test_a_model_that_is_not_there(model, message):
    with pytest.raises(ModelError, match=message):
        find_bundle(model)


def test_a_task_needs_its_head(embedder_folder):
    with pytest.raises(ModelError, match="no head for --task rerank"):
        find_bundle(str(embedder_folder), ExportOptions(task="rerank"))
