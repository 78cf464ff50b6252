"""Which runtime serves a model, and what happens where the native one cannot."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from numpy.testing import assert_allclose

from galvan import Engine, EngineSettings, ExportOptions
from galvan.errors import InvalidInputError, ModelError
from galvan_core.runtime.native import library
from galvan_core.support.hashing import digest, file_hashes
from galvan_export import methods
from galvan_export.cache import find_bundle
from galvan_export.checkpoint.source import ModelFiles, local_source
from tests.models import TEXTS, expected_vectors
from tests.servers import galvan, serving_process

FASTEST = next(iter(library.instruction_sets()))
AUTO = "onnx" if FASTEST == "neon-dot" else "native"
RELEASED_BUNDLE = Path(__file__).parents[2] / "compatibility/stored/formats-1/bundle"


def runtime_of(model, runtime="auto", **options):
    with Engine(settings=EngineSettings(runtime=runtime)) as engine:
        return engine.load(model, options=ExportOptions(**options)).session.runtime


def as_released(bundle):
    """Make a bundle what the release wrote: no architecture, and a build id of its files alone."""
    (bundle.path / "architecture.json").unlink()
    files = ["task.onnx", "tokenizer.json", "tokens.onnx", "weights.bin"]
    build_id = digest(bundle.manifest.space_id, file_hashes(bundle.path, files))
    bundle.updated(build_id=build_id).save_manifest()
    return bundle


@pytest.fixture
def kernels_at(monkeypatch):
    """Make Galvan look for its kernels at another path."""

    def move(path):
        monkeypatch.setattr(library, "library_path", lambda: path)
        library.library.cache_clear()

    yield move
    library.library.cache_clear()


def test_auto_takes_native_wherever_it_can_run_the_model(embedder_folder):
    assert runtime_of(embedder_folder) == AUTO
    assert runtime_of(embedder_folder, precision="int8") == AUTO
    assert runtime_of(embedder_folder, precision="float16") == "onnx"
    assert runtime_of(embedder_folder, "onnx") == "onnx"
    assert runtime_of(embedder_folder, "native") == "native"


def test_a_runtime_that_was_asked_for_is_never_silently_replaced(embedder_folder, monkeypatch):
    with pytest.raises(ModelError, match=r"is float16, .* --runtime auto"):
        runtime_of(embedder_folder, "native", precision="float16")
    with pytest.raises(ModelError, match="an earlier release exported it"):
        runtime_of(RELEASED_BUNDLE, "native")
    with pytest.raises(InvalidInputError, match="runs on a CPU"):
        Engine(settings=EngineSettings(runtime="native", device="cuda"))
    with pytest.raises(InvalidInputError, match="auto, onnx or native"):
        Engine(settings=EngineSettings(runtime="fast"))
    monkeypatch.setenv("GALVAN_INSTRUCTION_SET", "mmx")
    with pytest.raises(InvalidInputError, match=f"this CPU has {FASTEST}"):
        Engine()


@pytest.mark.parametrize(("contents", "cause"), [(None, "are not built"), ("text", "do not load")])
def test_without_kernels_it_says_so_once_and_serves_with_onnx(
    embedder_folder, tmp_path, kernels_at, caplog, contents, cause
):
    path = tmp_path / "kernels.so"
    if contents:
        path.write_text(contents)
    kernels_at(path)
    model = shutil.copytree(embedder_folder, tmp_path / "model")
    for _ in range(2):
        with Engine(model) as engine:
            assert engine.embedder().session.runtime == "onnx"
            vectors = engine.embedder().embed(TEXTS).vectors
    assert_allclose(vectors, expected_vectors(embedder_folder, TEXTS), atol=1e-5)
    (line,) = caplog.text.splitlines()
    assert f"Serving with ONNX Runtime, because the native kernels {cause}" in line
    with pytest.raises(ModelError, match=f"Cannot use --runtime native: .* {cause}"):
        runtime_of(model, "native")


def test_a_bundle_that_an_earlier_release_cached_is_upgraded(embedder_folder, tmp_path):
    model = shutil.copytree(embedder_folder, tmp_path / "model")
    earlier = as_released(find_bundle(str(model)))
    assert runtime_of(model, "native") == "native"
    assert find_bundle(str(model)).manifest.space_id == earlier.manifest.space_id


def test_a_hub_model_is_upgraded_only_from_a_whole_download(embedder_folder, tmp_path, monkeypatch):
    revision = "a" * 40
    snapshot = tmp_path / "models--org--earlier/snapshots" / revision
    shutil.copytree(embedder_folder, snapshot)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:
        source = ModelFiles("org/earlier", snapshot, local_source(str(snapshot)).files, revision)
        patch.setattr(methods, "find_source", lambda _: source)
        earlier = as_released(find_bundle("org/earlier"))

    (snapshot / "modules.json").rename(tmp_path / "modules.json")
    assert runtime_of("org/earlier") == "onnx"
    (tmp_path / "modules.json").rename(snapshot / "modules.json")
    assert runtime_of("org/earlier", "native") == "native"
    manifest = find_bundle("org/earlier").manifest
    assert (manifest.source, manifest.revision) == ("org/earlier", revision)
    assert manifest.space_id == earlier.manifest.space_id


@pytest.mark.parametrize(("runtime", "instruction_set"), [("native", FASTEST), ("onnx", None)])
def test_a_models_card_names_its_runtime(embedder_folder, tmp_path, runtime, instruction_set):
    flags = ["--model", embedder_folder, "--data", tmp_path, "--no-token-ids"]
    with serving_process(*flags, "--runtime", runtime) as (_, http):
        (card,) = http.get("/v1/models").json()["data"]
    assert card["method"] == "tuned"
    assert (card["runtime"], card["instruction_set"]) == (runtime, instruction_set)


def test_doctor_names_the_runtime_and_the_instruction_set():
    facts = json.loads(galvan("doctor", "--json").stdout)
    assert (facts["runtime"], facts["instruction_set"]) == (AUTO, FASTEST)


def test_the_native_runtime_starts_without_onnx_runtime(embedder_folder):
    program = (
        "import sys, galvan\n"
        "galvan.Engine(sys.argv[1], settings=galvan.EngineSettings(runtime='native')).close()\n"
        "print('onnxruntime' in sys.modules)"
    )
    command = [sys.executable, "-c", program, find_bundle(str(embedder_folder)).path]
    assert subprocess.check_output(command, text=True) == "False\n"


def test_onnx_neither_needs_the_native_runtime_nor_upgrades_for_it(
    embedder_folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("GALVAN_INSTRUCTION_SET", "mmx")
    model = shutil.copytree(embedder_folder, tmp_path / "model")
    assert runtime_of(model, "onnx") == "onnx"
    architecture = as_released(find_bundle(str(model), runtime="onnx")).path / "architecture.json"
    assert runtime_of(model, "onnx") == "onnx"
    assert not architecture.exists()


def test_a_failed_upgrade_is_reported_and_the_bundle_still_serves(
    embedder_folder, tmp_path, monkeypatch, caplog
):
    def full_disk(*_):
        raise OSError("No space left on device")

    model = shutil.copytree(embedder_folder, tmp_path / "model")
    as_released(find_bundle(str(model)))
    monkeypatch.setattr("galvan_export.exporter.commit", full_disk)
    assert runtime_of(model) == "onnx"
    assert "again failed: No space left on device" in caplog.text
