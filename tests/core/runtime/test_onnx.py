"""What is particular to ONNX Runtime: devices, its arena, and second copies of a model."""

import os

import pytest

from galvan import Engine, EngineSettings, ExportOptions
from galvan.errors import InvalidInputError, ModelError
from galvan_core.runtime.onnx import device, runtime
from galvan_export.cache import find_bundle
from galvan_export.exporter import export
from tests.models import expected_vectors, sentences


@pytest.fixture
def loaded_options(monkeypatch):
    """The options of each session that ONNX Runtime loads during the test."""
    options = []
    load = device.Device.load

    def recording_load(*arguments):
        session = load(*arguments)
        options.append(session.get_session_options())
        return session

    monkeypatch.setattr(device.Device, "load", recording_load)
    return options


def test_the_arena_can_be_switched_off(embedder_folder, loaded_options):
    with Engine(embedder_folder, settings=EngineSettings(runtime="onnx", arena=False)):
        assert not loaded_options[-1].enable_cpu_mem_arena


@pytest.mark.parametrize(
    ("workers", "lone_threads", "max_bytes", "threads"),
    [(2, None, 10**9, [1, 2]), (1, None, 10**9, [1]), (2, None, 10, [1]), (2, 2, 10, [1, 2])],
)
def test_a_model_is_loaded_twice_only_if_that_helps_and_it_is_small_or_asked(
    embedder_folder, monkeypatch, loaded_options, workers, lone_threads, max_bytes, threads
):
    monkeypatch.setattr(runtime, "_MAX_BYTES_LOADED_TWICE", max_bytes)
    monkeypatch.setattr(runtime, "usable_cores", lambda: 8)
    bundle = find_bundle(str(embedder_folder))
    loaded_options.clear()
    runtime.OnnxRuntime(device.CPU, workers=workers, lone_threads=lone_threads).load(bundle, "task")
    assert [options.intra_op_num_threads for options in loaded_options] == threads


def test_no_session_leaves_its_threads_to_onnx_runtime(
    embedder_folder, tmp_path, monkeypatch, loaded_options
):
    """Given 0, ONNX Runtime makes a thread for each of the host's cores, and pins it there."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    bundle = export(embedder_folder, tmp_path, ExportOptions(precision="int8"))
    with Engine(tmp_path, settings=EngineSettings(runtime="onnx", lone_threads=0)) as engine:
        engine.embedder().token_vectors(["cat"])
    device.CPU.load(bundle.path / "task.onnx", 0)
    assert {options.intra_op_num_threads for options in loaded_options} == {1}


def test_a_gpus_settings_on_the_cpu(embedder_folder, monkeypatch):
    """float16, one worker, batches of thousands of tokens and I/O binding; only CUDA is absent."""
    load = device.Device.load
    monkeypatch.setattr(device, "cuda_problem", lambda _: None)
    monkeypatch.setattr(device.Device, "load", lambda _, *args: load(device.CPU, *args))
    texts = sentences(900, longest=40)
    with Engine(embedder_folder, settings=EngineSettings(device="cuda:1")) as engine:
        assert (engine.workers.count, engine.embedder().manifest.precision) == (1, "float16")
        vectors = engine.embedder().embed(texts).vectors
    assert (vectors * expected_vectors(embedder_folder, texts)).sum(axis=1).min() > 0.9999


def test_a_device_is_never_silently_replaced():
    with pytest.raises(ModelError, match=r"Cannot use cuda:99: .* --device cpu"):
        Engine(settings=EngineSettings(device="cuda:99"))
    with pytest.raises(InvalidInputError, match="auto, cpu, cuda or cuda:N"):
        Engine(settings=EngineSettings(device="gpu"))
