"""Runs a bundle's ONNX graphs, on a CPU or a GPU."""

from galvan_core.bundle.identity import check_intact
from galvan_core.bundle.manifest import Bundle, GraphName
from galvan_core.runtime.onnx.device import Device
from galvan_core.runtime.onnx.session import OnnxSession
from galvan_core.support.cores import usable_cores

_CPU_BATCH_TOKENS = 256
_GPU_BATCH_TOKENS = 8192
_MAX_LONE_THREADS = 4
_MAX_BYTES_LOADED_TWICE = 500_000_000


class OnnxRuntime:
    def __init__(
        self,
        device: Device,
        *,
        workers: int | None = None,
        lone_threads: int | None = 1,
        arena: bool = True,
    ) -> None:
        self.device = str(device)
        self.precisions = device.precisions
        self.workers = workers or (usable_cores() if device.is_cpu else 1)
        self.batch_tokens = _CPU_BATCH_TOKENS if device.is_cpu else _GPU_BATCH_TOKENS
        self._device = device
        self._lone_threads = lone_threads
        self._arena = arena

    def load(self, bundle: Bundle, graph: GraphName) -> OnnxSession:
        if graph == "tokens":
            check_intact(bundle)  # This graph is first read long after the bundle was opened.
        lone_threads = self._lone_threads_for(bundle) if graph == "task" else 1
        return OnnxSession(
            bundle, graph, self._device, lone_threads=lone_threads, arena=self._arena
        )

    def _lone_threads_for(self, bundle: Bundle) -> int:
        """More threads need a second copy of the model, which a large one gets only if asked."""
        if not self._device.is_cpu:
            return 1
        if self._lone_threads:
            return self._lone_threads
        if bundle.size > _MAX_BYTES_LOADED_TWICE:
            return 1
        return min(self.workers, usable_cores(), _MAX_LONE_THREADS)
