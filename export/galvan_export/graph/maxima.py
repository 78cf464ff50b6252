"""Lowers a head whose outputs are pooled by their maximum, as SPLADE's logits are."""

from galvan_core.bundle.architecture import Architecture, Dense
from galvan_export.graph.layers import Layers
from galvan_export.graph.packing import Packing
from galvan_export.graph.pooling import apply_head

# The last layer gives this many outputs at a time, so that no tensor is [tokens, vocabulary].
_BLOCK_OUTPUTS = 2048


def max_over_tokens(layers: Layers, packing: Packing, rows: str, architecture: Architecture) -> str:
    """Apply the head to packed rows, and return each input's maxima: [inputs, outputs]."""
    graph = layers.graph
    *steps, last = architecture.head
    assert isinstance(last, Dense)
    rows = apply_head(layers, rows, steps, None, architecture.norm_epsilon)
    parameters = layers.parameters(last.linear)
    maxima = []
    for start in range(0, layers.weights.shape(f"{last.linear}.weight")[0], _BLOCK_OUTPUTS):
        bounds = graph.constant([start]), graph.constant([start + _BLOCK_OUTPUTS])
        block = [graph.op("Slice", parameter, *bounds) for parameter in parameters]
        outputs = graph.op("Gemm", rows, *block, transB=1)  # [tokens, block]
        # Padding repeats an input's first token, so it changes no maximum.
        padded = packing.pad(outputs)  # [inputs, longest, block]
        maxima.append(graph.op("ReduceMax", padded, graph.constant([1]), keepdims=0))
    return graph.op("Concat", *maxima, axis=1)
