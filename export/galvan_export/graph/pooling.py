"""Token vectors to one vector an input, as sentence-transformers' modules do it.

Adopted graphs get these nodes too, so only operators unchanged since opset 11 are used.
"""

import numpy as np

from galvan_core.bundle.choices import PoolingMode
from galvan_core.bundle.manifest import Pooling
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.modules import Dense, Normalize
from galvan_export.graph.builder import Graph, Layers


def pool(g: Graph, grid: str, real: str, pooling: Pooling) -> str:
    """Pool `grid` [inputs, longest, width] where `real` [inputs, longest] is true, in float32."""
    grid = g.cast(grid, np.float32)
    mask = g.reshape(g.cast(real, np.float32), 0, 1, -1)  # [inputs, 1, longest]
    ranks = g.op("CumSum", mask, g.constant(2))
    if not pooling.include_prompt:
        skipped = g.reshape(g.cast(g.input("prompt_lengths", "inputs"), np.float32), -1, 1, 1)
        mask = g.op("Mul", mask, g.cast(g.op("Greater", ranks, skipped), np.float32))
    vectors = [g.reshape(_pool(g, grid, mask, ranks, mode), 0, -1) for mode in pooling.modes]
    return g.op("Concat", *vectors, axis=1)


def _pool(g: Graph, grid: str, mask: str, ranks: str, mode: PoolingMode) -> str:
    match mode:
        case "max":
            kept, lowest = g.cast(mask, np.bool_), g.constant(-3e38, np.float32)
            columns = g.op("Transpose", grid, perm=[0, 2, 1])
            return g.op("GlobalMaxPool", g.op("Where", kept, columns, lowest))
        case "mean":
            shares = g.op("LpNormalization", mask, p=1)
        case "mean_sqrt_len_tokens":
            shares = g.op("LpNormalization", mask, p=2)
        case "weightedmean":
            shares = g.op("LpNormalization", g.op("Mul", mask, ranks), p=1)
        case "cls" | "lasttoken":
            seen = g.op("CumSum", mask, g.constant(2), reverse=int(mode == "lasttoken"))
            is_first = g.op("Equal", seen, g.constant(1, np.float32))
            shares = g.op("Mul", mask, g.cast(is_first, np.float32))
    return g.op("MatMul", shares, grid)


def after_pooling(g: Graph, vectors: str, checkpoint: Checkpoint) -> str:
    """Apply the Dense and Normalize modules. A last Normalize is left to the engine."""
    modules = checkpoint.modules.after_pooling
    for module in modules[:-1] if modules[-1:] == [Normalize()] else modules:
        if isinstance(module, Dense):
            vectors = _dense(g, vectors, module)
        else:
            vectors = g.op("LpNormalization", vectors, p=2)
    return g.slice(vectors, 0, checkpoint.truncate_dim) if checkpoint.truncate_dim else vectors


def _dense(g: Graph, vectors: str, dense: Dense) -> str:
    layers = Layers(g, dense.weights, scope=f"{dense.name}/")
    result = g.activate(layers.linear(vectors, "linear"), dense.activation)
    if not dense.residual:
        return result
    skip = layers.linear(vectors, "residual") if layers.has("residual") else vectors
    return g.op("Add", result, skip)
