"""Lowers an architecture's encoder to ONNX, over the packed layout."""

from functools import cached_property

import numpy as np

from galvan_core.bundle.architecture import (
    RELATIVE_BIAS,
    Architecture,
    TransformerLayer,
    rope_tables,
)
from galvan_export.graph.layers import Layers
from galvan_export.graph.packing import Packing


class Encoder:
    def __init__(self, layers: Layers, architecture: Architecture) -> None:
        self.packing = Packing(layers.graph)
        self._graph = layers.graph
        self._layers = layers
        self._architecture = architecture
        self._key_lengths = self.packing.lengths
        if architecture.has_unattended_suffix:
            self._key_lengths = self._graph.input("key_lengths", "inputs")

    def hidden_states(self, *, first_only: bool = False) -> list[str]:
        """Return the embeddings and then each layer's output, all of shape [tokens, width].

        With `first_only`, the last has the shape [inputs, width]. A head that reads only each
        input's first token needs the other tokens only as the last layer's keys and values.
        """
        architecture = self._architecture
        states = [self._embed()]
        for number, layer in enumerate(architecture.layers, start=1):
            is_last = number == len(architecture.layers)
            states.append(self._layer(states[-1], layer, first_only and is_last))
        states[-1] = self._norm(states[-1], architecture.final_norm)
        return states

    def _embed(self) -> str:
        graph = self._graph
        architecture = self._architecture
        rows = self._layers.lookup(self.packing.ids, architecture.word_embeddings)
        if architecture.token_type_embeddings:
            token_types = graph.input("token_type_ids", "tokens")
            type_rows = self._layers.lookup(token_types, architecture.token_type_embeddings)
            rows = graph.op("Add", rows, type_rows)
        if architecture.position_embeddings:
            positions = self.packing.positions
            if architecture.positions_after is not None:
                positions = self.packing.positions_after(architecture.positions_after)
            position_rows = self._layers.lookup(positions, architecture.position_embeddings)
            rows = graph.op("Add", rows, position_rows)
        rows = self._norm(rows, architecture.embedding_norm)
        if architecture.embedding_projection:
            rows = self._layers.linear(rows, architecture.embedding_projection)
        return rows

    def _layer(self, rows: str, layer: TransformerLayer, first_only: bool) -> str:
        graph = self._graph
        residual = self.packing.first_tokens(rows) if first_only else rows
        if self._architecture.pre_norm:
            attended = self._attend(self._norm(rows, layer.attention_norm), layer, first_only)
            rows = graph.op("Add", residual, attended)
            update = self._feed_forward(self._norm(rows, layer.feed_forward_norm), layer)
            return graph.op("Add", rows, update)
        rows = graph.op("Add", residual, self._attend(rows, layer, first_only))
        rows = self._norm(rows, layer.attention_norm)
        rows = graph.op("Add", rows, self._feed_forward(rows, layer))
        return self._norm(rows, layer.feed_forward_norm)

    def _norm(self, rows: str, name: str | None) -> str:
        return self._layers.norm(rows, name, self._architecture.norm_epsilon) if name else rows

    def _feed_forward(self, rows: str, layer: TransformerLayer) -> str:
        graph = self._graph
        nonlinearity = self._architecture.nonlinearity
        (hidden,) = self._layers.project(rows, layer.up)
        if self._architecture.gated:
            half = self._layers.weights.shape(f"{layer.up}.weight")[0] // 2
            gate = graph.columns(hidden, half, 2 * half)
            activated = graph.activate(graph.columns(hidden, 0, half), nonlinearity)
            hidden = graph.op("Mul", activated, gate)
        else:
            hidden = graph.activate(hidden, nonlinearity)
        return self._layers.project(hidden, layer.down)[0]

    def _attend(self, rows: str, layer: TransformerLayer, first_only: bool) -> str:
        graph = self._graph
        packing = self.packing
        query, key, value = self._query_key_value(rows, layer, first_only)
        key = packing.pad(key)  # [inputs, longest, width]
        value = packing.pad(value)
        query = graph.reshape(query, 0, 1, -1) if first_only else packing.pad(query)
        if layer.rope_theta:
            key = self._rotate(key, layer.rope_theta)
            if not first_only:  # Position 0 is rotated by no angle.
                query = self._rotate(query, layer.rope_theta)
        bias = self._attention_bias(layer)
        if bias and first_only:
            bias = graph.op("Gather", bias, graph.constant([0]), axis=-2)
        heads = self._architecture.attention_heads
        no_cache = ("", "")  # These inputs would be the past keys and values.
        inputs = (query, key, value, bias, *no_cache, self._key_lengths)
        attended = graph.op("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads)
        attended = graph.reshape(attended, 0, -1) if first_only else packing.unpad(attended)
        return self._layers.project(attended, layer.attention_output)[0]

    def _query_key_value(self, rows: str, layer: TransformerLayer, first_only: bool) -> list[str]:
        project = self._layers.project
        if len(layer.qkv) == 1:
            (fused,) = project(rows, *layer.qkv)
            width = self._architecture.width
            query, key, value = (
                self._graph.columns(fused, start, start + width) for start in (0, width, 2 * width)
            )
            return [self.packing.first_tokens(query) if first_only else query, key, value]
        if first_only:
            queries = project(self.packing.first_tokens(rows), layer.qkv[0])
            return queries + project(rows, *layer.qkv[1:])
        return project(rows, *layer.qkv)

    def _attention_bias(self, layer: TransformerLayer) -> str:
        """Return the sliding window's mask or the relative bias. An empty name means neither."""
        graph = self._graph
        if layer.window is not None:
            distances = graph.op("Abs", self.packing.distances)
            return graph.op("LessOrEqual", distances, graph.constant(layer.window))
        return self._relative_bias if self._architecture.relative_bias else ""

    @cached_property
    def _relative_bias(self) -> str:
        """MPNet's learned bias for each pair of positions: [1, heads, longest, longest]."""
        graph = self._graph
        max_distance = self._architecture.max_length
        distances = np.arange(-max_distance, max_distance + 1)
        size = np.abs(distances)
        # Each direction has 16 buckets. Eight hold one distance each, and the others widen by a
        # factor of root 2 up to a distance of 128.
        wide_buckets = np.floor(np.log2(np.maximum(size, 1) ** 2)).astype(np.int64) + 2
        buckets = np.where(size < 8, size, np.minimum(wide_buckets, 15)) + 16 * (distances > 0)
        bucket_biases = self._layers.weights[f"{self._architecture.relative_bias}.weight"]
        table = bucket_biases[buckets].T[None]  # [1, heads, distances]
        biases = graph.weight(RELATIVE_BIAS, lambda: table.astype(self._layers.dtype))
        indices = graph.op("Add", self.packing.distances, graph.constant(max_distance))
        return graph.op("Gather", biases, indices, axis=2)

    def _rotate(self, padded: str, theta: float) -> str:
        graph = self._graph
        architecture = self._architecture
        heads = architecture.attention_heads
        head_width = architecture.width // heads
        # These are computed in float32, because the model was trained with that rounding.
        exponents = np.arange(0, head_width, 2, dtype=np.float32) / head_width
        frequencies = 1 / np.float32(theta) ** exponents
        angles = np.outer(np.arange(architecture.max_length, dtype=np.float32), frequencies)
        cos_name, sin_name = rope_tables(theta)
        cos = graph.weight(cos_name, lambda: np.cos(angles).astype(self._layers.dtype))
        sin = graph.weight(sin_name, lambda: np.sin(angles).astype(self._layers.dtype))
        positions = self.packing.pad(self.packing.positions)
        return graph.op("RotaryEmbedding", padded, cos, sin, positions, num_heads=heads)
