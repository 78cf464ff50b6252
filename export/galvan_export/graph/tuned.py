"""Writes Galvan's own graphs for an architecture."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from galvan_core.bundle.architecture import Architecture
from galvan_core.bundle.manifest import EMBEDDING, WEIGHTS, GraphFile, GraphName, layer_output
from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.weights import Weights
from galvan_export.graph.builder import Graph, WeightFile
from galvan_export.graph.encoder import Encoder
from galvan_export.graph.layers import Layers
from galvan_export.graph.maxima import max_over_tokens
from galvan_export.graph.pooling import apply_head, pool


def write_graphs(
    architecture: Architecture,
    weights: Weights,
    output: str,
    folder: Path,
    dtype: DTypeLike = np.float32,
    smoothing_scales: Mapping[str, Floats] | None = None,
) -> dict[GraphName, GraphFile]:
    """Write both graphs, their weight file, and the architecture with its tensors' positions."""
    weight_file = WeightFile(folder / WEIGHTS)

    task_graph = Graph(weight_file)
    _add_task(Layers(task_graph, weights, dtype, smoothing_scales), architecture, output)

    tokens_graph = Graph(weight_file)
    encoder = Encoder(Layers(tokens_graph, weights, dtype, smoothing_scales), architecture)
    for index, rows in enumerate(encoder.hidden_states()):
        tokens_graph.output(layer_output(index), rows)

    architecture.model_copy(update={"tensors": weight_file.tensors}).save(folder)
    return {
        "task": save_packed(task_graph, folder / "task.onnx"),
        "tokens": save_packed(tokens_graph, folder / "tokens.onnx"),
    }


def save_packed(graph: Graph, path: Path) -> GraphFile:
    graph.save(path)
    return GraphFile(file=path.name, layout="packed", outputs=graph.outputs)


def _add_task(layers: Layers, architecture: Architecture, output: str) -> None:
    graph = layers.graph
    encoder = Encoder(layers, architecture)
    rows = encoder.hidden_states(first_only=architecture.reads_first_token_only)[-1]
    if architecture.pooling and not architecture.reads_first_token_only:
        packing = encoder.packing
        mask = packing.attention_mask
        if architecture.trailing_padding is not None:
            mask = packing.mask_without(architecture.trailing_padding)
        rows = pool(graph, packing.pad(rows), mask, architecture.pooling)
    # An embedder's Dense modules stay in float32, like its pooling.
    head_layers = Layers(graph, layers.weights) if output == EMBEDDING else layers
    rows = graph.cast(rows, head_layers.dtype)
    if architecture.max_over_tokens:
        rows = max_over_tokens(head_layers, encoder.packing, rows, architecture)
    else:
        head = architecture.head
        epsilon = architecture.norm_epsilon
        rows = apply_head(head_layers, rows, head, architecture.truncate_to, epsilon)
    graph.output(output, rows)
