"""Runs one of a bundle's graphs. The engine and export's checks share it, so both run the same."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.manifest import ONE_ROW_AN_INPUT, Bundle, GraphName, damaged
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.runtime.onnx.device import CPU, Device
from galvan_core.support.arrays import Floats

Feed = dict[str, NDArray[np.int64]]


class Session:
    """A loaded graph. Many threads may call `run` at once; each computes on its own thread."""

    def __init__(
        self, bundle: Bundle, name: GraphName, *, device: Device = CPU, threads: int = 1
    ) -> None:
        graph = bundle.manifest.graphs[name]
        try:
            self._session = device.load(bundle.path / graph.file, threads)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise damaged(bundle.path, error) from error
        self._packed = graph.layout == "packed"
        self._padding_id = bundle.manifest.padding_id
        self.device = device
        self._types = {
            node.name: np.dtype(node.type.removeprefix("tensor(").rstrip(")"))
            for node in self._session.get_inputs()
        }

    def run(self, inputs: Sequence[Tokens], output: str) -> list[Floats]:
        """For each input, its row of the output, or its rows if the output has one a token."""
        (values,) = self.compute(inputs, [output])
        if output in ONE_ROW_AN_INPUT:
            return list(values)
        if self._packed:
            return np.split(values, np.cumsum([len(tokens) for tokens in inputs[:-1]], dtype=int))
        return [rows[: len(tokens)] for rows, tokens in zip(values, inputs, strict=True)]

    def compute(self, inputs: Sequence[Tokens], outputs: list[str]) -> list[Floats]:
        """The outputs for the whole batch, as the graph gives them."""
        made = _pack(inputs) if self._packed else _pad(inputs, self._padding_id)
        feed = {name: made[name].astype(kind, copy=False) for name, kind in self._types.items()}
        if self.device.is_cpu:
            return list(self._session.run(outputs, feed))
        binding = self._session.io_binding()
        for name, values in feed.items():
            binding.bind_cpu_input(name, values)
        for name in outputs:
            binding.bind_output(name)
        self._session.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())


def _pack(inputs: Sequence[Tokens]) -> Feed:
    ids = np.concatenate([tokens.ids for tokens in inputs], dtype=np.int64)  # [tokens]
    types = np.zeros_like(ids)
    end = 0
    for tokens in inputs:
        end += len(tokens)
        if tokens.second:
            types[end - tokens.second : end] = 1
    return {
        "input_ids": ids,
        "token_type_ids": types,
        "lengths": np.array([len(tokens) for tokens in inputs], np.int64),
        "prompt_lengths": np.array([tokens.prompt for tokens in inputs], np.int64),
    }


def _pad(inputs: Sequence[Tokens], padding_id: int) -> Feed:
    feed = _pack(inputs)
    columns = np.arange(feed["lengths"].max())
    real = columns < feed["lengths"][:, None]  # [inputs, longest]
    for name, filler in (("input_ids", padding_id), ("token_type_ids", 0)):
        grid = np.full(real.shape, filler, np.int64)
        grid[real] = feed[name]
        feed[name] = grid
    return feed | {"attention_mask": real.astype(np.int64), "position_ids": columns * real}
