"""Chooses the runtime. This is the one place that knows which runtimes exist."""

import logging
from functools import cache
from typing import get_args

from galvan_core.bundle.architecture import lacks_architecture
from galvan_core.bundle.choices import RuntimeName
from galvan_core.bundle.manifest import Bundle, GraphName
from galvan_core.runtime.native.library import choose_instruction_set, instruction_sets
from galvan_core.runtime.native.runtime import NativeRuntime
from galvan_core.runtime.onnx.device import CPU, find_device
from galvan_core.runtime.onnx.runtime import OnnxRuntime
from galvan_core.runtime.protocol import Runtime, Session
from galvan_core.runtime.static.runtime import StaticRuntime
from galvan_core.support.errors import InvalidInputError, ModelError

log = logging.getLogger("galvan")


class _NativeWherePossible:
    """Runs each bundle on the native kernels if they can run it, and otherwise on ONNX Runtime."""

    def __init__(self, native: NativeRuntime, onnx: OnnxRuntime) -> None:
        self.device = onnx.device
        self.precisions = onnx.precisions
        self.workers = native.workers
        self.batch_tokens = native.batch_tokens
        self._native = native
        self._onnx = onnx

    def load(self, bundle: Bundle, graph: GraphName) -> Session:
        if not self._native.obstacle(bundle):
            return self._native.load(bundle, graph)
        if lacks_architecture(bundle):
            _warn_once(
                f"{bundle.path} was exported by an earlier release, so it runs on ONNX Runtime. "
                "For the faster native runtime, use `galvan export` on its model again."
            )
        return self._onnx.load(bundle, graph)


def select_runtime(
    name: RuntimeName = "auto",
    device: str = "cpu",
    *,
    workers: int | None = None,
    lone_threads: int | None = 1,
    arena: bool = True,
) -> Runtime:
    """Return the runtime for these settings, which mean what they do in `EngineSettings`."""
    if name not in get_args(RuntimeName):
        raise InvalidInputError(f"The runtime must be auto, onnx or native, not {name!r}.")
    if name == "native" and device not in ("auto", "cpu"):
        raise InvalidInputError(f"The native runtime runs on a CPU, not on {device}.")
    onnx_device = CPU if name == "native" else find_device(device)
    onnx = OnnxRuntime(onnx_device, workers=workers, lone_threads=lone_threads, arena=arena)
    if name == "onnx" or not onnx_device.is_cpu:
        return onnx
    try:
        instruction_set = choose_instruction_set()
    except ModelError as error:
        if name == "native":
            raise ModelError(f"Cannot use --runtime native: {error}.") from error
        _warn_once(f"Serving with ONNX Runtime, because {error}.")
        return onnx
    if name == "auto" and not prefers_native(instruction_set):
        return onnx
    native = NativeRuntime(instruction_set, workers=workers, lone_threads=lone_threads, arena=arena)
    return native if name == "native" else _NativeWherePossible(native, onnx)


def runtime_for(bundle: Bundle, selected: Runtime) -> Runtime:
    """A static model is only a table, so it has one runtime whichever has been selected."""
    if bundle.manifest.method != "static":
        return selected
    return StaticRuntime(workers=selected.workers if selected.device == "cpu" else None)


def prefers_native(instruction_set: str) -> bool:
    # Arm's kernels have been tested under emulation but never timed, so they must be asked for.
    return instruction_set != "neon-dot"


def native_runtimes() -> list[NativeRuntime]:
    """Return this machine's native runtime, if it has one, and then one for other int8 weights.

    A bundle that is exported on a CPU with VNNI may be served on one without.
    """
    try:
        chosen = NativeRuntime(choose_instruction_set())
    except ModelError:
        return []
    others = map(NativeRuntime, instruction_sets())
    narrower = [runtime for runtime in others if runtime.weight_bits < chosen.weight_bits]
    return [chosen, *narrower[:1]]


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
