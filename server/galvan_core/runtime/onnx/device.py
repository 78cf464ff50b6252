"""Where graphs run. Importing ONNX Runtime from here keeps its telemetry off."""

import ctypes
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from galvan_core.bundle.choices import Precision
from galvan_core.support.errors import InvalidInputError, ModelError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import
import onnxruntime as ort

_CUDA = "CUDAExecutionProvider"


@dataclass(frozen=True)
class Device:
    gpu: int | None = None
    arena: bool = True

    @property
    def is_cpu(self) -> bool:
        return self.gpu is None

    @property
    def precisions(self) -> tuple[Precision, ...]:
        """The precisions that it runs, with the default first."""
        return ("float32", "int8", "float16") if self.is_cpu else ("float16", "float32")

    def __str__(self) -> str:
        return "cpu" if self.is_cpu else f"cuda:{self.gpu}"

    def load(self, graph: Path, threads: int = 1) -> Any:
        """An ONNX Runtime session on this device and no other. 0 threads means all cores."""
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_cpu_mem_arena = self.arena
        options.enable_mem_pattern = False  # a plan for each batch shape would only pile up
        options.log_severity_level = 4  # failures are raised, and reported by the caller
        # Threads spin between one run's steps, and must then leave their cores to other work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if self.is_cpu:
            # On a CPU these fused kernels take longer than the pairs that they replace.
            unwanted = ["SkipLayerNormFusion", "BiasGeluFusion"]
            providers = ["CPUExecutionProvider"]
            return ort.InferenceSession(
                graph, options, providers, disabled_optimizers=unwanted, enable_fallback=0
            )
        # TF32 would silently give float32 graphs ten bits of precision.
        cuda = (_CUDA, {"device_id": self.gpu, "use_tf32": 0})
        session = ort.InferenceSession(graph, options, [cuda], enable_fallback=0)
        if _CUDA not in session.get_providers():
            raise ModelError("the CUDA provider could not load its libraries")
        return session


CPU = Device()


def find_device(wanted: str, *, arena: bool = True) -> Device:
    """The device for "cpu", "cuda", "cuda:N", or "auto": a GPU if one works."""
    if wanted in ("cpu", "auto"):
        return Device(None if wanted == "cpu" or cuda_problem(0) else 0, arena)
    if not (match := re.fullmatch(r"cuda(?::([0-9]+))?", wanted)):
        raise InvalidInputError(f"The device must be auto, cpu, cuda or cuda:N, not {wanted!r}.")
    if problem := cuda_problem(gpu := int(match[1] or 0)):
        raise ModelError(
            f"Cannot use {wanted}: {problem}. See `galvan doctor`, or use --device cpu."
        )
    return Device(gpu, arena)


def providers() -> list[str]:
    return list(ort.get_available_providers())


@cache
def cuda_problem(gpu: int) -> str | None:
    """Why this GPU cannot be used, if it cannot. Only loading a graph on it can tell."""
    if _CUDA not in providers():
        return "onnxruntime-gpu is not installed (`make gpu` swaps it in)"
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver (a container needs --gpus)"
    from onnxruntime.datasets import get_example

    ort.set_default_logger_severity(4)
    try:
        ort.preload_dlls()
        Device(gpu).load(Path(get_example("sigmoid.onnx")))
    except Exception as error:  # ONNX Runtime's errors share no base class
        reason = re.search(r"CUDA failure \d+: [^;]+", str(error))
        return reason[0].strip() if reason else " ".join(str(error).split())[:300]
    return None
