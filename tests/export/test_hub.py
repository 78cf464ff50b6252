"""Models that come from a hub, or from its cache."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import onnx
import pytest
import sentencepiece
import transformers
from numpy.testing import assert_allclose

from galvan import Engine, EngineSettings
from galvan.errors import ModelError
from galvan_export.cache import find_bundle
from galvan_export.checkpoint.source import find_source
from galvan_export.exporter import export
from galvan_training.finetuning import finetune
from tests import labelled, models
from tests.hub import COMMIT, mock_hub
from tests.models import TEXTS, expected_vectors

STORED_MODELS = Path(__file__).parents[1] / "compatibility/released/models"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with mock_hub(tmp_path, monkeypatch) as hub:
        yield hub


def go_offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def forget_listings(monkeypatch):
    """Older clients of the hub kept no list of a model's files."""
    monkeypatch.setattr("galvan_export.checkpoint.hub._cached_listing", lambda *_: None)


def embed(model, runtime="auto"):
    with Engine(model, settings=EngineSettings(runtime=runtime)) as engine:
        return engine.embedder().embed(TEXTS).vectors


def snapshot(hub):
    return hub.cache / "models--org--tiny/snapshots" / COMMIT


@pytest.fixture
def without_tokenizer_json(tmp_path):
    """A RoBERTa as older transformers saved it, and the same with a tokenizer.json."""
    whole = models.checkpoint(tmp_path / "whole", "roberta")
    folder = shutil.copytree(
        whole, tmp_path / "old", ignore=shutil.ignore_patterns("tokenizer.json")
    )
    transformers.AutoTokenizer.from_pretrained(whole).backend_tokenizer.model.save(str(folder))
    return folder, whole


def tune(model, tmp_path, task="classify"):
    rows = labelled.topics(40) if task == "classify" else labelled.scored_pairs(40)
    data = labelled.write_lines(tmp_path / "data.jsonl", rows)
    finetune(model, data, task=task, out=tmp_path / "out", steps=1, measures=1)
    return tmp_path / "out"


def test_vocab_json_and_merges_are_downloaded_to_serve_and_to_train(
    hub, without_tokenizer_json, tmp_path
):
    hub.models["org/tiny"], whole = without_tokenizer_json
    assert_allclose(embed("org/tiny"), expected_vectors(whole, TEXTS), atol=1e-5)
    tuned = transformers.AutoTokenizer.from_pretrained(tune("org/tiny", tmp_path))
    assert (
        tuned(TEXTS).input_ids == transformers.AutoTokenizer.from_pretrained(whole)(TEXTS).input_ids
    )


@pytest.mark.parametrize(
    ("file", "class_name"), [("spm.model", "DebertaV2"), ("sentencepiece.bpe.model", "XLMRoberta")]
)
def test_a_sentencepiece_model_is_downloaded_and_converted(
    hub, without_tokenizer_json, file, class_name
):
    folder, _ = without_tokenizer_json
    hub.models["org/tiny"] = folder
    (folder / "vocab.json").unlink()
    (folder / "merges.txt").unlink()
    with (folder / file).open("wb") as pieces:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(models.sentences(200)),
            model_writer=pieces,
            vocab_size=50,
            minloglevel=2,
        )
    settings = {"tokenizer_class": f"{class_name}Tokenizer", "model_max_length": 48}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    texts = models.sentences(5, seed=1)
    with Engine("org/tiny") as engine:
        embedder = engine.embedder()
        assert_allclose(embedder.embed(texts).vectors, expected_vectors(folder, texts), atol=1e-5)
        words = embedder.tokenizer.backend.encode(texts[0], add_special_tokens=False).tokens
    reference = sentencepiece.SentencePieceProcessor(str(folder / file))
    assert words == reference.encode(texts[0], out_type=str)


def test_the_files_of_such_a_tokenizer_name_the_space(without_tokenizer_json):
    folder, _ = without_tokenizer_json
    before = find_bundle(str(folder)).manifest.space_id
    merges = (folder / "merges.txt").read_text().splitlines(keepends=True)
    (folder / "merges.txt").write_text("".join(merges[:-1]))
    assert find_bundle(str(folder)).manifest.space_id != before


@pytest.mark.parametrize("task", ["classify", "embed"])
def test_no_run_starts_with_a_tokenizer_of_special_tokens(without_tokenizer_json, tmp_path, task):
    folder, _ = without_tokenizer_json
    (folder / "vocab.json").unlink()
    (folder / "merges.txt").unlink()
    with pytest.raises(ModelError, match="only special tokens"):
        tune(folder, tmp_path, task)


@pytest.mark.parametrize("name", ["Roberta", "Bert", "DebertaV2", "XLMRoberta", "T5", "Albert"])
def test_a_model_that_was_saved_with_such_a_tokenizer_is_refused(embedder_folder, tmp_path, name):
    folder = shutil.copytree(embedder_folder, tmp_path / "model")
    getattr(transformers, f"{name}Tokenizer")().save_pretrained(folder)
    with pytest.raises(ModelError, match="only special tokens"):
        find_bundle(str(folder))


@pytest.mark.parametrize("data_file", ["model.onnx_data", "model.onnx.data", "model.onnx_data_1"])
def test_an_onnx_file_with_its_weights_beside_it(hub, tmp_path, data_file):
    folder = shutil.copytree(STORED_MODELS / "onnx-only", tmp_path / "model")
    expected = embed(folder)
    path = folder / "onnx/model.onnx"
    external = {"location": data_file, "size_threshold": 200, "convert_attribute": True}
    onnx.save(onnx.load(path), path, save_as_external_data=True, **external)
    hub.models["org/tiny"] = folder
    assert_allclose(embed("org/tiny"), expected, atol=1e-6)
    assert (snapshot(hub) / "onnx" / data_file).is_symlink()


def test_an_onnx_file_cannot_name_a_file_outside_its_model(tmp_path):
    folder = shutil.copytree(STORED_MODELS / "onnx-only", tmp_path / "model")
    path = folder / "onnx/model.onnx"
    model = onnx.load(path)
    onnx.save(model, path, save_as_external_data=True, location="model.onnx_data")
    (folder / "onnx/model.onnx_data").rename(tmp_path / "other")
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = entry.value.replace("model.onnx_data", "../../other")
    path.write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="Cannot read"):
        find_bundle(str(folder))


@pytest.mark.parametrize("runtime", ["onnx", "native"])
@pytest.mark.parametrize("pattern", ["weights.bin", "task.onnx", "*"])
def test_a_bundles_files_may_be_links(embedder_folder, tmp_path, runtime, pattern):
    bundle = shutil.copytree(find_bundle(str(embedder_folder)).path, tmp_path / "bundle")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(bundle.glob(pattern))):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    assert_allclose(embed(bundle, runtime), expected_vectors(embedder_folder, TEXTS), atol=1e-5)


@pytest.mark.parametrize("has_listing", [True, False])
def test_offline_a_complete_cache_is_enough(hub, embedder_folder, monkeypatch, has_listing):
    hub.models["org/tiny"] = embedder_folder
    find_source("org/tiny")
    if not has_listing:
        forget_listings(monkeypatch)
    go_offline(monkeypatch)
    local = find_bundle(str(embedder_folder)).manifest
    for model in ("org/tiny", f"org/tiny@{COMMIT}"):
        manifest = find_bundle(model).manifest
        assert (manifest.revision, manifest.notices) == (COMMIT, ())
        assert manifest.build_id == local.build_id


def test_an_incomplete_cache_is_never_silently_used(hub, embedder_folder, tmp_path, monkeypatch):
    hub.models["org/tiny"] = embedder_folder
    find_source("org/tiny")
    hub.is_down = True
    assert find_source("org/tiny").revision == COMMIT

    (snapshot(hub) / "modules.json").unlink()
    with pytest.raises(ModelError, match=r"cache lacks its modules\.json"):
        find_source("org/tiny")
    forget_listings(monkeypatch)
    with pytest.raises(ModelError, match="set HF_HUB_OFFLINE=1 to use it"):
        find_source("org/tiny")
    go_offline(monkeypatch)
    notices = export("org/tiny", tmp_path / "out", against_original=False).manifest.notices
    assert "from a copy that has no modules.json" in json.dumps(notices)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("org/gated", "org/gated is gated. Accept its terms"),
        ("org/absent", "Check the spelling"),
        ("org/gated@v9", "no branch, tag or commit 'v9'"),
    ],
)
def test_the_hubs_refusals_are_told_apart(hub, embedder_folder, model, message):
    hub.models["org/gated"] = embedder_folder
    hub.gated.add("org/gated")
    with pytest.raises(ModelError, match=message):
        find_bundle(model)
