"""Lowers self-attention to ONNX, in memory that is linear in an input's length.

ONNX Runtime may hold a score for every query and key that it is given. So a long input's queries
go through in blocks, and each block is given only the keys that it can reach.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galvan_core.bundle.architecture import (
    POSITION_BUCKETS,
    RELATIVE_BIAS,
    Architecture,
    TransformerLayer,
    rope_tables,
)
from galvan_core.support.arrays import Floats
from galvan_export.graph import positions
from galvan_export.graph.layers import Layers
from galvan_export.graph.packing import Packing


@dataclass
class _Block:
    """Some queries and the keys that they are given, with what depends on their positions alone."""

    layers: Layers
    architecture: Architecture
    query_positions: str
    key_positions: str
    key_lengths: str
    """How many of these keys are not padding, for each input."""

    @cached_property
    def distances(self) -> str:
        """Each key's position minus each query's: [queries, keys]."""
        graph = self.layers.graph
        return graph.op("Sub", self.key_positions, graph.reshape(self.query_positions, -1, 1))

    @cached_property
    def relative_bias(self) -> str:
        """[1, heads, queries, keys]."""
        graph = self.layers.graph
        table = graph.weight(RELATIVE_BIAS, lambda: self._biases()[None].astype(self.layers.dtype))
        return graph.op("Gather", table, self._table_indices(), axis=2)

    @cached_property
    def buckets(self) -> str:
        """[queries, keys]."""
        graph = self.layers.graph
        attention = self.architecture.disentangled
        assert attention
        buckets = positions.position_buckets(attention, self.architecture.max_length)
        table = graph.weight(POSITION_BUCKETS, lambda: buckets)
        return graph.cast(graph.op("Gather", table, self._table_indices()), np.int64)

    def _biases(self) -> Floats:
        architecture = self.architecture
        if architecture.alibi:
            return positions.alibi(architecture.attention_heads, architecture.max_length)
        bucket_biases = self.layers.weights[f"{architecture.relative_bias}.weight"]
        return positions.learned_bias(bucket_biases, architecture.max_length)

    def _table_indices(self) -> str:
        graph = self.layers.graph
        limit = self.architecture.max_length
        indices = graph.op("Add", self.distances, graph.constant(limit))
        # Padding may stand past the limit.
        return graph.op("Clip", indices, graph.constant(0), graph.constant(2 * limit))


class Attention:
    def __init__(self, layers: Layers, architecture: Architecture, packing: Packing) -> None:
        self._graph = layers.graph
        self._layers = layers
        self._architecture = architecture
        self._packing = packing
        self._key_lengths = packing.lengths
        if architecture.has_unattended_suffix:
            self._key_lengths = self._graph.input("key_lengths", "inputs")
        self._all_queries = self._block(packing.columns, packing.columns, self._key_lengths)

    def attend(self, layer: TransformerLayer, query: str, key: str, value: str) -> str:
        """Mix packed rows: [tokens, heads * head width]."""
        packing = self._packing
        query = self._rotate_queries(layer, packing.pad(query), packing.padded_positions)
        key = self._rotate_keys(layer, packing.pad(key))
        value = packing.pad(value)  # [inputs, longest, key width]
        if packing.blocks is None:
            return packing.unpad(self._attend_block(layer, self._all_queries, query, key, value))
        return packing.unpad(self._attend_in_blocks(layer, query, key, value))

    def attend_first(self, layer: TransformerLayer, query: str, key: str, value: str) -> str:
        """Do the same for each input's first token only, whose queries are the only ones given."""
        graph = self._graph
        packing = self._packing
        first_positions = graph.columns(packing.padded_positions, 0, 1)
        query = self._rotate_queries(layer, graph.reshape(query, 0, 1, -1), first_positions)
        key = self._rotate_keys(layer, packing.pad(key))
        block = self._block(graph.constant([0]), packing.columns, self._key_lengths)
        attended = self._attend_block(layer, block, query, key, packing.pad(value))
        return graph.reshape(attended, 0, -1)

    def _block(self, query_positions: str, key_positions: str, key_lengths: str) -> _Block:
        return _Block(self._layers, self._architecture, query_positions, key_positions, key_lengths)

    def _attend_in_blocks(self, layer: TransformerLayer, query: str, key: str, value: str) -> str:
        graph = self._graph
        packing = self._packing
        blocks = packing.blocks
        assert blocks
        one = graph.constant(1)

        def attend_one(index: str) -> str:
            start = graph.op("Mul", index, blocks.size)
            end = graph.op("Add", start, blocks.size)
            key_start, key_end = self._keys_in_reach(layer, start, end)
            key_lengths = graph.op("Sub", self._key_lengths, key_start)
            block = self._block(
                graph.op("Range", start, end, one),
                graph.op("Range", key_start, key_end, one),
                graph.op("Clip", key_lengths, one, graph.op("Sub", key_end, key_start)),
            )
            queries = graph.slice(query, start, end)
            keys = graph.slice(key, key_start, key_end)
            values = graph.slice(value, key_start, key_end)
            return self._attend_block(layer, block, queries, keys, values)

        stacked = graph.loop(blocks.count, attend_one, self._layers.dtype)
        by_input = graph.op(
            "Transpose", stacked, perm=[1, 0, 2, 3]
        )  # [inputs, blocks, size, width]
        return graph.reshape(by_input, 0, -1, self._architecture.heads.query_width)

    def _keys_in_reach(self, layer: TransformerLayer, start: str, end: str) -> tuple[str, str]:
        graph = self._graph
        packing = self._packing
        key_start = graph.constant(0)
        key_end = packing.longest
        if layer.window is not None:
            reach = graph.constant(layer.window + -layer.window % packing.multiple)
            key_start = graph.op("Max", key_start, graph.op("Sub", start, reach))
            key_end = graph.op("Min", key_end, graph.op("Add", end, reach))
        return key_start, end if self._architecture.causal else key_end

    def _attend_block(
        self, layer: TransformerLayer, block: _Block, query: str, key: str, value: str
    ) -> str:
        architecture = self._architecture
        bias = self._bias(layer, block, query, key)
        mask = self._mask(layer, block)
        if bias and mask:
            bias = self._graph.op("Where", mask, bias, self._layers.scalar(-np.inf))
        no_cache = ("", "")  # These inputs would be the past keys and values.
        return self._graph.op(
            "Attention",
            *(query, key, value, bias or mask, *no_cache, block.key_lengths),
            q_num_heads=architecture.heads.count,
            kv_num_heads=architecture.heads.key_value_count,
            scale=architecture.heads.scale,
        )

    def _mask(self, layer: TransformerLayer, block: _Block) -> str:
        """Return which keys each query may see. An empty name means all."""
        graph = self._graph
        causal = self._architecture.causal
        if layer.window is None and not causal:
            return ""
        mask = graph.op(
            "LessOrEqual", block.distances, graph.constant(0 if causal else layer.window)
        )
        if layer.window is None:
            return mask
        is_recent = graph.op("GreaterOrEqual", block.distances, graph.constant(-layer.window))
        return graph.op("And", mask, is_recent)

    def _bias(self, layer: TransformerLayer, block: _Block, query: str, key: str) -> str:
        """Return what is added to the scores. An empty name means nothing."""
        if self._architecture.has_relative_bias:
            return block.relative_bias
        if not (layer.position_keys and layer.position_queries):
            return ""
        graph = self._graph
        from_queries = self._position_scores(query, layer.position_keys, block.buckets)
        buckets_by_key = graph.op("Transpose", block.buckets)
        from_keys = self._position_scores(key, layer.position_queries, buckets_by_key)
        scores = graph.op("Add", from_queries, graph.op("Transpose", from_keys, perm=[0, 1, 3, 2]))
        return graph.op("Mul", scores, self._layers.scalar(self._architecture.heads.scale))

    def _position_scores(self, padded: str, table: str, buckets: str) -> str:
        """Score each token against its row of buckets: [inputs, heads, tokens, row length]."""
        graph = self._graph
        lowest = graph.op("ReduceMin", buckets, keepdims=0)
        end = graph.op("Add", graph.op("ReduceMax", buckets, keepdims=0), graph.constant(1))
        (vectors,) = self._layers.parameters(table)  # [heads, buckets, head width]
        vectors = graph.op("Transpose", graph.slice(vectors, lowest, end), perm=[0, 2, 1])
        by_head = graph.reshape(padded, 0, 0, self._architecture.heads.count, -1)
        by_head = graph.op("Transpose", by_head, perm=[0, 2, 1, 3])
        scores = graph.op("MatMul", by_head, vectors)  # [inputs, heads, tokens, buckets in use]
        shape = graph.op("Concat", graph.op("Shape", scores, end=3), graph.constant([1]), axis=0)
        indices = graph.op("Expand", graph.op("Sub", buckets, lowest), shape)
        return graph.op("GatherElements", scores, indices, axis=3)

    def _rotate_queries(self, layer: TransformerLayer, padded: str, token_positions: str) -> str:
        return self._rotate(layer, padded, token_positions, self._architecture.heads.count)

    def _rotate_keys(self, layer: TransformerLayer, padded: str) -> str:
        heads = self._architecture.heads.key_value_count
        return self._rotate(layer, padded, self._packing.padded_positions, heads)

    def _rotate(
        self, layer: TransformerLayer, padded: str, token_positions: str, heads: int
    ) -> str:
        if not layer.rope_theta:
            return padded
        graph = self._graph
        head_width = self._architecture.heads.width
        # ONNX Runtime wants a row of the tables for each column, even for those of padding.
        length = self._architecture.max_length + self._packing.max_overhang

        def table(index: int) -> Floats:
            tables = positions.rope_cos_and_sin(layer, head_width, length)
            return tables[index].astype(self._layers.dtype)

        cos_name, sin_name = rope_tables(layer)
        cos = graph.weight(cos_name, lambda: table(0))
        sin = graph.weight(sin_name, lambda: table(1))
        return graph.op("RotaryEmbedding", padded, cos, sin, token_positions, num_heads=heads)
