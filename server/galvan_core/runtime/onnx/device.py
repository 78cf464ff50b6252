"""The devices that ONNX Runtime runs on. Only this module imports it, with its telemetry off."""

import ctypes
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from galvan_core.bundle.choices import Precision
from galvan_core.support.cores import usable_cores
from galvan_core.support.errors import InvalidInputError, ModelError, summarize

_CUDA = "CUDAExecutionProvider"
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
        """The precisions that it runs, with the default first."""
        return ("float32", "int8", "float16") if self.is_cpu else ("float16", "float32")

    def __str__(self) -> str:
        return "cpu" if self.is_cpu else f"cuda:{self.gpu}"

    def load(self, graph: Path, threads: int = 1, arena: bool = True) -> Any:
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
        return Device(gpu=0) if _has_driver() and not cuda_problem(0) else CPU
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
    """Return why this GPU cannot be used, if it cannot. Only loading a graph on it can tell."""
    if _CUDA not in providers():
        return "onnxruntime-gpu is not installed (`make gpu` swaps it in)"
    if not _has_driver():
        return "there is no NVIDIA driver (a container needs --gpus)"
    from onnxruntime.datasets import get_example

    ort = _onnxruntime()
    ort.set_default_logger_severity(_ONLY_FATAL_ERRORS)
    try:
        ort.preload_dlls()
        Device(gpu).load(Path(get_example("sigmoid.onnx")))
    except Exception as error:  # ONNX Runtime's errors share no base class.
        reason = re.search(r"CUDA failure \d+: [^;]+", str(error))
        return reason[0].strip() if reason else summarize(error)
    return None


def to_float16(model: Any) -> Any:
    """Convert an ONNX model to half precision, keeping the types of its inputs and outputs."""
    _onnxruntime()
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=True)


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _onnxruntime() -> Any:
    """Import ONNX Runtime when it is first needed, which with the native runtime is never."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It reads this as it is imported.
    import onnxruntime

    return onnxruntime
