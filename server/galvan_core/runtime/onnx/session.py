"""One ONNX graph, loaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from galvan_core.bundle.manifest import POOLED_OUTPUTS, Bundle, GraphName, damaged
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.runtime.inputs import Arrays, pack, pad, unpack
from galvan_core.runtime.onnx.device import CPU, Device
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import UnavailableError


class OnnxSession:
    runtime = "onnx"
    instruction_set = None

    def __init__(
        self,
        bundle: Bundle,
        graph: GraphName,
        device: Device = CPU,
        *,
        threads: int = 1,
        lone_threads: int = 1,
        arena: bool = True,
    ) -> None:
        graph_file = bundle.manifest.graphs[graph]
        path = bundle.path / graph_file.file
        try:
            session = device.load(path, threads, arena)
            # ONNX Runtime fixes a session's threads as it loads, so more need a second copy.
            lone_session = device.load(path, lone_threads, arena) if lone_threads > 1 else session
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise damaged(bundle.path, error) from error
        self._sessions: tuple[Any, Any] | None = session, lone_session
        self._device = device
        self._is_packed = graph_file.layout == "packed"
        self._padding_id = bundle.manifest.padding_id
        self._input_types = {
            node.name: np.dtype(node.type.removeprefix("tensor(").rstrip(")"))
            for node in session.get_inputs()
        }

    def run(self, inputs: Sequence[Tokens], output: str, *, lone: bool = False) -> list[Floats]:
        (values,) = self.compute(inputs, [output], lone=lone)
        if output in POOLED_OUTPUTS:
            return list(values)
        if self._is_packed:
            return unpack(values, inputs)
        return [rows[: len(tokens)] for rows, tokens in zip(values, inputs, strict=True)]

    def compute(
        self, inputs: Sequence[Tokens], outputs: list[str], *, lone: bool = False
    ) -> list[Floats]:
        """Return several outputs for the whole batch, as the graph gives them."""
        sessions = self._sessions
        if sessions is None:
            raise UnavailableError("The model is closed.")
        session = sessions[1] if lone else sessions[0]
        arrays = pack(inputs) if self._is_packed else pad(inputs, self._padding_id)
        feed = {
            name: arrays[name].astype(dtype, copy=False)
            for name, dtype in self._input_types.items()
        }
        if self._device.is_cpu:
            return list(session.run(outputs, feed))
        return _run_with_binding(session, feed, outputs)

    def close(self) -> None:
        self._sessions = None


def _run_with_binding(session: Any, feed: Arrays, outputs: list[str]) -> list[Floats]:
    binding = session.io_binding()
    for name, values in feed.items():
        binding.bind_cpu_input(name, values)
    for name in outputs:
        binding.bind_output(name)
    session.run_with_iobinding(binding)
    return list(binding.copy_outputs_to_cpu())
