"""Chooses the runtime. This is the one place that knows which runtimes exist."""

from galvan_core.runtime.onnx.device import find_device
from galvan_core.runtime.onnx.runtime import OnnxRuntime
from galvan_core.runtime.protocol import Runtime


def select_runtime(
    device: str = "cpu",
    *,
    workers: int | None = None,
    lone_threads: int | None = 1,
    arena: bool = True,
) -> Runtime:
    """Return the runtime for these settings, which mean what they do in `EngineSettings`."""
    return OnnxRuntime(find_device(device), workers=workers, lone_threads=lone_threads, arena=arena)
