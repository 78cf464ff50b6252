"""A model keeps its released space id. If it was misread, its collections still open."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

from galvan import Database, Document, Engine, ExportOptions
from galvan.indexing.reindexer import reindex
from galvan_core.bundle.identity import build_id
from galvan_export import methods
from galvan_export.cache import find_bundle
from tests.compatibility.variants import MODELS, SERVED_CORRECTLY, SERVED_WRONGLY, write_variant
from tests.hub import mock_hub
from tests.models import edit_json, expected_vectors

TEXT = "The Cat sat."
# The release gave these ids to the models in adopted/, with and without their ONNX files.
ADOPTED_AND_TRACED_IDS = {
    "qwen3": ("a3189096bb8cb21e", "9a9b58c5436f69e4"),
    "deberta-v2": ("fc7a42624afe152e", "258745c50c36609d"),
}


def negate_weights(model):
    weights = load_file(model / "model.safetensors")
    save_file({name: -weight for name, weight in weights.items()}, model / "model.safetensors")


def cache_as_released(model, space_id):
    """Put in the cache what the release did: no empty prompt, and tokenizer.json as it was."""
    bundle = find_bundle(str(model))
    tokenizer = tokenizers.Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(bundle.path / "tokenizer.json"))
    prompts = {name: prompt for name, prompt in bundle.manifest.prompts.items() if prompt}
    bundle = bundle.updated(prompts=prompts, space_id=space_id)
    bundle.updated(build_id=build_id(bundle)).save_manifest()
    return bundle.path


def stored_vector(database, document_id):
    listing = database.collection("notes").list(filter={"$id": document_id}, include=["vector"])
    return np.ravel(listing.documents[0].vector)


@pytest.mark.parametrize("name", SERVED_CORRECTLY)
def test_a_model_that_was_served_correctly_keeps_its_id(name, tmp_path):
    model, space_id = write_variant(name, tmp_path / "model")
    manifest = find_bundle(str(model)).manifest
    assert (manifest.space_id, manifest.format) == (space_id, 1)


def test_a_tuned_graph_takes_over_the_id_of_the_onnx_file(tmp_path, monkeypatch):
    model, space_id = write_variant("own code", tmp_path / "model")
    with mock_hub(tmp_path, monkeypatch) as hub:
        hub.models["org/tiny"] = model
        for precision in ("float32", "int8"):
            manifest = find_bundle("org/tiny", ExportOptions(precision=precision)).manifest
            assert (manifest.method, manifest.space_id) == ("tuned", space_id)


@pytest.mark.parametrize("family", ADOPTED_AND_TRACED_IDS)
def test_a_new_family_keeps_the_id_of_its_adopted_or_traced_graph(family, tmp_path):
    model = shutil.copytree(Path(__file__).with_name("adopted") / family, tmp_path / "model")
    with_onnx = find_bundle(str(model)).manifest
    shutil.rmtree(model / "onnx")
    without = find_bundle(str(model)).manifest
    assert (with_onnx.method, without.method) == ("tuned", "tuned")
    assert (with_onnx.space_id, without.space_id) == ADOPTED_AND_TRACED_IDS[family]


def test_new_weights_beside_a_stale_onnx_file_do_not_keep_its_id(tmp_path, caplog):
    model = shutil.copytree(Path(__file__).with_name("adopted") / "qwen3", tmp_path / "model")
    negate_weights(model)
    with Engine(model) as engine:
        assert engine.embedder().manifest.space_id not in ADOPTED_AND_TRACED_IDS["qwen3"]
    assert "does not agree with its other weights, and is ignored" in caplog.text


def test_own_code_that_computes_something_else_stays_with_its_onnx_file(tmp_path):
    model, space_id = write_variant("own code", tmp_path / "model")
    negate_weights(model)
    manifest = find_bundle(str(model)).manifest
    assert (manifest.method, manifest.space_id) == ("adopted", space_id)


def test_a_lower_default_limit_keeps_the_id(tmp_path, monkeypatch, caplog):
    released = json.loads((MODELS.parent / "spaces.json").read_bytes())["only an onnx file"]
    model = shutil.copytree(MODELS / "onnx-only", tmp_path / "model")
    monkeypatch.setattr(methods, "_UNTUNED_MAX_LENGTH", 24)
    with Engine() as engine, Database(tmp_path / "data", engine) as database:
        whole = engine.load(model, options=ExportOptions(max_length=48)).manifest
        database.create("notes")
    assert "square" not in caplog.text
    with Engine(model) as engine, Database(tmp_path / "data", engine) as database:
        lowered = engine.embedder().manifest
        database.collection("notes").upsert([Document(text=TEXT)])
    assert (whole.max_length, lowered.max_length) == (48, 24)
    assert whole.space_id == lowered.space_id == released["space_id"]
    assert "give --max-length 48" in caplog.text
    assert "notes has passages of up to 46 tokens" in caplog.text


@pytest.mark.parametrize("name", SERVED_WRONGLY)
def test_a_misread_models_collection_opens_until_it_is_reindexed(name, tmp_path, caplog):
    model, space_id = write_variant(name, tmp_path / "model")
    right = expected_vectors(model, [TEXT], prompt="")[0]
    released = cache_as_released(model, space_id)
    with Engine(released) as engine, Database(tmp_path / "data", engine) as database:
        database.create("notes").upsert([Document(text=TEXT, id="old")])
        wrong = stored_vector(database, "old")
    assert np.abs(wrong - right).max() > 0.01
    assert ("wrongly gets the prompt 'query'" in caplog.text) == (name == "query prompt")

    caplog.clear()
    with Engine(model) as engine, Database(tmp_path / "data", engine) as database:
        assert_allclose(engine.embedder().embed([TEXT]).vectors[0], right, atol=1e-5)
        collection = database.create("notes", model=str(model))
        collection.upsert([Document(text=TEXT, id="new")])
        assert {hit.id for hit in collection.search("cat", mode="dense")} == {"old", "new"}
        assert caplog.text.count("Run `galvan reindex notes`") == 1
        if name == "query prompt":
            assert_allclose(stored_vector(database, "new"), wrong, atol=1e-3)

        reindex(database, "notes")
        assert_allclose(stored_vector(database, "old"), right, atol=1e-3)
        described = database.collection("notes").describe()
        assert described.space_id == engine.embedder().manifest.space_id != space_id


def test_a_cached_bundle_that_cannot_be_mended_says_so(tmp_path, monkeypatch, caplog):
    with mock_hub(tmp_path, monkeypatch) as hub:
        hub.models["org/tiny"], space_id = write_variant("cased", tmp_path / "model")
        bundle = find_bundle("org/tiny").updated(space_id=space_id)
        shutil.rmtree(hub.cache)
        assert find_bundle("org/tiny").manifest.space_id != space_id
        assert not caplog.text

        bundle.updated(build_id=build_id(bundle)).save_manifest()
        assert find_bundle("org/tiny").manifest.space_id == space_id
    assert "served as an earlier release exported it" in caplog.text


def test_a_sound_cached_bundle_is_not_written_again(tmp_path):
    model, _ = write_variant("uncased", tmp_path / "model")
    folder = find_bundle(str(model)).path
    edit_json(folder / "galvan.json", checks={"earlier": 1})
    folder.with_name(f"{folder.name}.version").unlink()
    assert find_bundle(str(model)).manifest.checks == {"earlier": 1}
