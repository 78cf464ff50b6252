"""Runs one of a bundle's graphs. The engine and export's checks share it, so both run the same."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from galvan_export.bundle import ONE_ROW_AN_INPUT, Bundle, GraphName, damaged
from galvan_export.errors import ModelError
from galvan_export.tokenizer import Tokens

# ONNX Runtime reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime as ort

Feed = dict[str, NDArray[np.int64]]


class Session:
    """A loaded graph. Many threads may call `run` at once; each call computes on its own thread."""

    def __init__(self, bundle: Bundle, name: GraphName, *, threads: int = 1) -> None:
        if name not in bundle.manifest.graphs:
            raise ModelError(f"The graph of {bundle.manifest.source} gives no token vectors.")
        graph = bundle.manifest.graphs[name]
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # a plan for each batch shape would only pile up
        options.log_severity_level = 4  # failures are raised, and reported by the caller
        try:
            self._session = ort.InferenceSession(
                bundle.path / graph.file,
                options,
                providers=["CPUExecutionProvider"],
                # On a CPU this fused kernel takes five times as long as the two that it replaces.
                disabled_optimizers=["SkipLayerNormFusion"],
            )
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise damaged(bundle.path, error) from error
        self._packed = graph.layout == "packed"
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, inputs: Sequence[Tokens], output: str) -> list[NDArray[np.float32]]:
        """For each input, its row of the output, or its rows if the output has one a token."""
        feed = _pack(inputs) if self._packed else _pad(inputs)
        (values,) = self._execute([output], feed)
        if output in ONE_ROW_AN_INPUT:
            return list(values)
        if self._packed:
            return np.split(values, np.cumsum(feed["lengths"])[:-1])
        return [rows[: len(tokens)] for rows, tokens in zip(values, inputs, strict=True)]

    def _execute(self, outputs: list[str], feed: Feed) -> list[Any]:
        return list(self._session.run(outputs, {name: feed[name] for name in self._inputs}))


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


def _pad(inputs: Sequence[Tokens]) -> Feed:
    feed = _pack(inputs)
    columns = np.arange(feed["lengths"].max())
    real = columns < feed["lengths"][:, None]  # [inputs, longest]
    for name in ("input_ids", "token_type_ids"):
        grid = np.zeros(real.shape, np.int64)
        grid[real] = feed[name]
        feed[name] = grid
    return feed | {"attention_mask": real.astype(np.int64), "position_ids": columns * real}
