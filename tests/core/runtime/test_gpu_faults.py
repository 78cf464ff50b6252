"""What goes wrong on a GPU, injected into ONNX Runtime on a CPU. tests/gpu needs a real card."""

import json
import sys
from types import SimpleNamespace

import faiss
import numpy as np
import onnxruntime
import pytest
from typer.testing import CliRunner

from galvan import Database, Document, Engine, EngineSettings, ExportOptions
from galvan.cli import app
from galvan.cli.commands import doctor
from galvan.errors import ModelError
from galvan.search.stores.sqlite import vectors
from galvan_core.runtime.onnx import device, session
from galvan_core.support.errors import DamagedBundleError
from galvan_export.cache import find_bundle
from tests.compatibility.variants import MODELS
from tests.servers import serving

ILLEGAL_ADDRESS = "CUDA failure 700: an illegal memory access was encountered ; GPU=0 ; file=x.cc"
NO_KERNEL = "CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available"
NO_MEMORY = "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer"


@pytest.fixture
def card(monkeypatch):
    """A GPU that computes on the CPU. A test sets its faults."""
    card = SimpleNamespace(driver=13_000, load_error=None, run_error=lambda _: None, shapes=[])

    class Session(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers, **settings):
            self.on_card = providers != ["CPUExecutionProvider"]
            if self.on_card and card.load_error:
                raise RuntimeError(card.load_error)
            super().__init__(graph, options, ["CPUExecutionProvider"], **settings)

        def get_providers(self):
            return ["CUDAExecutionProvider"]

        def run(self, outputs, feed):
            self.check(next(iter(feed.values())))
            return super().run(outputs, feed)

        def io_binding(self):
            binding = super().io_binding()
            bind = binding.bind_cpu_input

            def checked_bind(name, values):
                if name == "input_ids":
                    self.check(values)
                bind(name, values)

            binding.bind_cpu_input = checked_bind
            return binding

        def check(self, values):
            if self.on_card:
                card.shapes.append(values.shape)
                if card.run_error(values.size):
                    raise RuntimeError(card.run_error(values.size))

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcudnn"))
    monkeypatch.setattr(device, "providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(device, "_driver_version", lambda: card.driver)
    caches = (device.cuda_problem, device._warn_of_fallback)
    for cached in caches:
        cached.cache_clear()
    yield card
    for cached in caches:
        cached.cache_clear()


def on_gpu(*models):
    return Engine(*models, settings=EngineSettings(device="cuda", cache_mb=0))


def test_a_lasting_error_fails_the_health_check_and_a_passing_one_does_not(
    card, embedder_folder, tmp_path, caplog
):
    with on_gpu(embedder_folder) as engine, serving(engine, tmp_path) as http:

        def statuses(text):
            reply = http.post("/v1/embeddings", json={"input": [text, "dog"]})
            return reply.status_code, http.get("/health").status_code

        card.run_error = lambda tokens: tokens > 30 and NO_MEMORY
        assert statuses("cat " * 40) == (424, 200)
        card.run_error = lambda _: ILLEGAL_ADDRESS
        assert statuses("cat") == statuses("fish") == (503, 503)
        assert "cuda:0 fails on every input (CUDA failure 700" in http.get("/health").text
        assert caplog.text.count("cuda:0 fails on every input") == 1
        card.run_error = lambda _: None
        assert statuses("cat") == (200, 200)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (NO_MEMORY, "cuda:0 has too little free memory"),
        ("CUDA failure 2: out of memory ; GPU=0", "cuda:0 has too little free memory"),
        ("CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED ; GPU=0", "too little free memory"),
        (ILLEGAL_ADDRESS, "on cuda:0: CUDA failure 700"),
    ],
)
def test_a_failure_to_load_is_not_called_damage(card, embedder_folder, error, message):
    with on_gpu() as engine:
        card.load_error = error
        with pytest.raises(ModelError, match=message) as raised:
            engine.load(embedder_folder)
    assert not isinstance(raised.value, DamagedBundleError)


def test_too_little_memory_on_a_cpu_is_not_called_damage(embedder_folder, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Exception during initialization: std::bad_alloc")

    bundle = find_bundle(str(embedder_folder))
    monkeypatch.setattr(onnxruntime, "InferenceSession", fail)
    with pytest.raises(ModelError, match="cpu has too little free memory"):
        Engine(bundle.path, settings=EngineSettings(device="cpu", runtime="onnx"))


@pytest.mark.parametrize(
    ("driver", "message"), [(13_000, "no kernel image"), (12_040, "12.4, and .* driver 580")]
)
def test_a_card_that_loads_a_graph_but_cannot_run_it_is_reported(
    card, driver, message, caplog, monkeypatch
):
    card.driver = driver
    card.run_error = lambda _: NO_KERNEL
    with pytest.raises(ModelError, match=message):
        device.find_device("cuda")
    assert device.find_device("auto") == device.find_device("auto") == device.CPU
    assert caplog.text.count("Using the CPU, because") == 1

    device.cuda_problem.cache_clear()
    monkeypatch.setattr(doctor, "_version", {"onnxruntime-gpu": "1.32"}.get)
    result = CliRunner().invoke(app, ["doctor", "--json"])
    (problem,) = json.loads(result.stdout)["problems"]
    assert (result.exit_code, "no kernel image" in problem) == (1, True)


def test_a_card_that_works_is_chosen_and_prints_nothing_among_results(card, capsys):
    assert str(device.find_device("auto")) == "cuda:0"
    assert (capsys.readouterr().out, card.shapes) == ("", [(2, 2)])


def test_faiss_aborting_on_its_gpu_does_not_end_this_process(tmp_path, monkeypatch):
    (tmp_path / "faiss.py").write_text("import os\ndef __getattr__(_): os._exit(134)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(faiss, "StandardGpuResources", sys.exit, raising=False)
    monkeypatch.setattr(faiss, "get_num_gpus", sys.exit)
    monkeypatch.setattr(vectors, "gpu_count", vectors.gpu_count.__wrapped__)
    rows = np.eye(3, dtype=np.float32)
    assert vectors.exact_neighbours(rows, rows, 1, "cuda:0")[1].tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(("name", "expected"), [("cpu", []), ("cuda:1", [1])])
def test_exact_search_uses_the_engines_device(
    card, embedder_folder, tmp_path, monkeypatch, name, expected
):
    used = []

    def knn_gpu(_, *arguments, metric, device):
        used.append(device)
        return faiss.knn(*arguments, metric=metric)

    monkeypatch.setattr(vectors, "gpu_count", lambda _: 2)
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(faiss, "knn_gpu", knn_gpu)
    settings = EngineSettings(device=name)
    with Engine(embedder_folder, settings=settings) as engine, Database(tmp_path, engine) as data:
        collection = data.create("notes")
        collection.upsert([Document(text="cat", id="cat"), Document(text="river bank", id="bank")])
        assert collection.rank_all(["cat"], k=1) == [["cat"]]
    assert used == expected


def test_an_adopted_graph_gets_float32_and_lengths_that_cuda_can_fuse(card, embedder_folder):
    adopted = MODELS / "onnx-only"
    with Engine(adopted, settings=EngineSettings(device="cpu")) as engine:
        expected = engine.embedder().embed(["the cat sat"]).vectors
    for _ in range(2):  # The second time, the cache decides.
        with on_gpu(adopted, embedder_folder) as engine:
            precisions = [model.manifest.precision for model in engine.models.values()]
            actual = engine.embedder().embed(["the cat sat"])
        assert precisions == ["float32", "float16"]
    assert (actual.tokens, card.shapes[-1]) == (5, (1, 8))
    np.testing.assert_allclose(actual.vectors, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("factor", "message"), [(np.inf, "not finite"), (1.1, "differs from the CPU")]
)
def test_a_fault_that_only_the_longest_input_shows_stops_the_load(
    card, embedder_folder, monkeypatch, factor, message
):
    run = session._run_with_binding

    def wrong_at_the_limit(onnx_session, feed, outputs):
        (result,) = run(onnx_session, feed, outputs)
        return [result * factor if feed["lengths"].max() == 200 else result]

    monkeypatch.setattr(session, "_run_with_binding", wrong_at_the_limit)
    with on_gpu() as engine, pytest.raises(ModelError, match=f"{message}.* --precision float32"):
        engine.load(embedder_folder, options=ExportOptions(max_length=200))
