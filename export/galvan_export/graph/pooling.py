"""Pools token vectors and applies a head, as sentence-transformers' modules do.

Adopted graphs get these nodes too, so only operators that are unchanged since opset 11 are used.
"""

from collections.abc import Iterable

import numpy as np

from galvan_core.bundle.architecture import HeadStep
from galvan_core.bundle.choices import PoolingMode
from galvan_core.bundle.manifest import Pooling
from galvan_export.graph.builder import Graph
from galvan_export.graph.layers import Layers


def pool(graph: Graph, padded: str, attention_mask: str, pooling: Pooling) -> str:
    """Pool a padded batch of shape [inputs, longest, width], in float32."""
    padded = graph.cast(padded, np.float32)
    mask = graph.reshape(graph.cast(attention_mask, np.float32), 0, 1, -1)  # [inputs, 1, longest]
    ranks = graph.op("CumSum", mask, graph.constant(2))
    if not pooling.include_prompt:
        prompt_lengths = graph.cast(graph.input("prompt_lengths", "inputs"), np.float32)
        is_after_prompt = graph.op("Greater", ranks, graph.reshape(prompt_lengths, -1, 1, 1))
        mask = graph.op("Mul", mask, graph.cast(is_after_prompt, np.float32))
    pooled = [_pool(graph, padded, mask, ranks, mode) for mode in pooling.modes]
    vectors = [graph.reshape(tensor, 0, -1) for tensor in pooled]
    return graph.op("Concat", *vectors, axis=1)


def _pool(graph: Graph, padded: str, mask: str, ranks: str, mode: PoolingMode) -> str:
    match mode:
        case "max":
            is_kept = graph.cast(mask, np.bool_)
            lowest = graph.constant(-3e38, np.float32)
            transposed = graph.op("Transpose", padded, perm=[0, 2, 1])
            return graph.op("GlobalMaxPool", graph.op("Where", is_kept, transposed, lowest))
        case "mean":
            token_weights = graph.op("LpNormalization", mask, p=1)
        case "mean_sqrt_len_tokens":
            token_weights = graph.op("LpNormalization", mask, p=2)
        case "weightedmean":
            token_weights = graph.op("LpNormalization", graph.op("Mul", mask, ranks), p=1)
        case "cls" | "lasttoken":
            counts = graph.op("CumSum", mask, graph.constant(2), reverse=int(mode == "lasttoken"))
            is_first = graph.op("Equal", counts, graph.constant(1, np.float32))
            token_weights = graph.op("Mul", mask, graph.cast(is_first, np.float32))
    return graph.op("MatMul", token_weights, padded)


def apply_head(
    layers: Layers,
    rows: str,
    head: Iterable[HeadStep],
    truncate_to: int | None,
    norm_epsilon: float = 0.0,
) -> str:
    graph = layers.graph
    for step in head:
        if step == "normalize":
            rows = graph.op("LpNormalization", rows, p=2)
            continue
        result = graph.activate(layers.linear(rows, step.linear), step.nonlinearity)
        if step.norm:
            result = layers.norm(result, step.norm, step.norm_epsilon or norm_epsilon)
        if step.residual:
            projection = step.residual_projection
            result = graph.op(
                "Add", result, layers.linear(rows, projection) if projection else rows
            )
        rows = result
    return graph.columns(rows, 0, truncate_to) if truncate_to else rows
