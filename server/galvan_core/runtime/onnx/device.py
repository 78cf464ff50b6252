"""The devices that ONNX Runtime runs on. Only this module imports it, with its telemetry off."""

import ctypes
import logging
import os
import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from galvan_core.bundle.choices import Precision
from galvan_core.bundle.manifest import WEIGHTS
from galvan_core.support.cores import usable_cores
from galvan_core.support.errors import InvalidInputError, ModelError, summarize

log = logging.getLogger("galvan")

_CUDA = "CUDAExecutionProvider"
_OLDEST_CUDA = 13_000  # This is how a driver writes CUDA 13.0, which came with driver 580.
_OUT_OF_MEMORY = re.compile(r"out of memory|failed to allocate|ALLOC_FAILED|bad_alloc", re.I)
_ONLY_FATAL_ERRORS = 4  # Other failures are raised, and the caller reports them.
# On a CPU, these fused kernels take longer than the pairs of operators that they replace.
_SLOW_FUSIONS = ["SkipLayerNormFusion", "BiasGeluFusion"]


@dataclass(frozen=True)
class Device:
    gpu: int | None = None

    @property
    def is_cpu(self) -> bool:
        return self.gpu is None

    @property
    def precisions(self) -> tuple[Precision, ...]:
        """The precisions that it runs, with the default for a tuned graph first."""
        return ("float32", "int8", "float16") if self.is_cpu else ("float16", "float32")

    def __str__(self) -> str:
        return "cpu" if self.is_cpu else f"cuda:{self.gpu}"

    def load(self, graph: Path | bytes, threads: int = 1, arena: bool = True) -> Any:
        """Return an ONNX Runtime session that runs on this device and on no other."""
        ort = _onnxruntime()
        options = ort.SessionOptions()
        # Given 0, it would count the host's cores and pin a thread to each, whatever our affinity.
        options.intra_op_num_threads = threads or usable_cores()
        options.enable_cpu_mem_arena = arena
        options.enable_mem_pattern = False  # A memory plan for each batch shape would pile up.
        options.log_severity_level = _ONLY_FATAL_ERRORS
        # Threads spin between the steps of a run, and must then leave their cores to other work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if isinstance(graph, Path):
            graph = _follow_links(graph, options)
        if self.is_cpu:
            return ort.InferenceSession(
                graph,
                options,
                ["CPUExecutionProvider"],
                disabled_optimizers=_SLOW_FUSIONS,
                enable_fallback=0,
            )
        # TF32 would silently give float32 graphs ten bits of precision.
        provider = (_CUDA, {"device_id": self.gpu, "use_tf32": 0})
        session = ort.InferenceSession(graph, options, [provider], enable_fallback=0)
        if _CUDA not in session.get_providers():
            raise ModelError("the CUDA provider could not load its libraries")
        return session


CPU = Device()


def find_device(name: str) -> Device:
    """Return the device for "cpu", "cuda", "cuda:N", or "auto", which means a GPU if one works."""
    if name == "cpu":
        return CPU
    if name == "auto":
        return _best_device()
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if not match:
        raise InvalidInputError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    gpu = int(match[1] or 0)
    problem = cuda_problem(gpu)
    if problem:
        raise ModelError(f"Cannot use {name}: {problem}. See `galvan doctor`, or use --device cpu.")
    return Device(gpu)


def providers() -> list[str]:
    return list(_onnxruntime().get_available_providers())


@cache
def cuda_problem(gpu: int) -> str | None:
    """Return why this GPU cannot be used, if it cannot. Only running a graph on it can tell."""
    if _CUDA not in providers():
        return "onnxruntime-gpu is not installed (`make gpu` swaps it in)"
    version = _driver_version()
    if version is None:
        return "there is no NVIDIA driver (a container needs --gpus)"
    ort = _onnxruntime()
    ort.set_default_logger_severity(_ONLY_FATAL_ERRORS)
    try:
        with redirect_stdout(sys.stderr):  # It prints its warnings, and only results belong there.
            ort.preload_dlls()
            _run_test_graph(Device(gpu))
    except Exception as error:  # ONNX Runtime's errors share no base class.
        if version < _OLDEST_CUDA:
            return (
                f"the NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, and "
                f"onnxruntime-gpu needs driver 580 or later ({describe_error(error)})"
            )
        return describe_error(error)
    return None


def describe_error(error: Exception) -> str:
    """Return CUDA's own words, which ONNX Runtime puts deep in a long message, if it has them."""
    reason = re.search(r"CU(DA|BLAS|DNN) (failure|error) [^;\n]+", str(error))
    return summarize(reason[0] if reason else error)


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def _best_device() -> Device:
    if _driver_version() is None and not any(metadata.distributions(name="onnxruntime-gpu")):
        return CPU  # Nothing suggests that a GPU is expected.
    problem = cuda_problem(0)
    if problem:
        _warn_of_fallback(problem)
    return CPU if problem else Device(gpu=0)


@cache
def _warn_of_fallback(problem: str) -> None:
    log.warning("Using the CPU, because %s. To silence this, give --device cpu.", problem)


def _run_test_graph(device: Device) -> None:
    """Run cuBLAS and one of ONNX Runtime's own kernels. Either may have no code for the card."""
    from onnx import parser

    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17]>
        test (float[2, 2] x) => (float[2, 2] y) {
            product = MatMul(x, x)
            y = Sub(product, x)
        }
    """)
    matrix = np.array([[1, 2], [3, 4]], np.float32)
    (result,) = device.load(model.SerializeToString()).run(None, {"x": matrix})
    if not np.allclose(result, matrix @ matrix - matrix):
        raise ModelError("it gives a wrong product of two matrices")


def _driver_version() -> int | None:
    """Return the newest CUDA that the driver supports, or None if there is no driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def _follow_links(graph: Path, options: Any) -> Path | bytes:
    """Point a graph at where its weights really lie. ONNX Runtime refuses a link out of a folder.

    A hub's cache, a Kubernetes volume and git-annex all hold their files as such links.
    """
    weights = graph.with_name(WEIGHTS)
    if not weights.exists() or not (weights.is_symlink() or graph.is_symlink()):
        return graph
    import onnx

    weights = weights.resolve()
    model = onnx.load(graph, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if (entry.key, entry.value) == ("location", WEIGHTS):
                entry.value = weights.name
    folder_key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder_key, str(weights.parent))
    return bytes(model.SerializeToString())


def _onnxruntime() -> Any:
    """Import ONNX Runtime when it is first needed, which with the native runtime is never."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It reads this as it is imported.
    import onnxruntime

    return onnxruntime
