"""Lowers an architecture's encoder to ONNX, over the packed layout."""

import numpy as np

from galvan_core.bundle.architecture import Architecture, Dense, TransformerLayer
from galvan_export.graph.attention import Attention
from galvan_export.graph.layers import Layers
from galvan_export.graph.packing import Packing

# Given a mask or a bias, CUDA has a fused attention only for a multiple of this many keys.
_CUDA_KEY_MULTIPLE = 4


class Encoder:
    def __init__(self, layers: Layers, architecture: Architecture) -> None:
        is_for_gpu = layers.dtype == np.float16
        multiple = _CUDA_KEY_MULTIPLE if is_for_gpu else 1
        self.packing = Packing(layers.graph, architecture.max_length, multiple)
        self._graph = layers.graph
        self._layers = layers
        self._architecture = architecture
        self._attention = Attention(layers, architecture, self.packing)

    def hidden_states(self, *, first_only: bool = False) -> list[str]:
        """Return the embeddings and then each layer's output, all of shape [tokens, width].

        With `first_only`, the last has the shape [inputs, width]. A head that reads only each
        input's first token needs the other tokens only as the last layer's keys and values.
        """
        architecture = self._architecture
        states = [self._embed()]
        for number, layer in enumerate(architecture.layers, start=1):
            is_last = number == len(architecture.layers)
            rows = self._layer(states[-1], layer, first_only and is_last)
            if number == 1 and architecture.convolution:
                rows = self._add_convolution(architecture.convolution, states[0], rows)
            states.append(rows)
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
        residual = self.packing.first_tokens(rows) if first_only else rows
        if self._architecture.pre_norm:
            attended = self._attend(self._norm(rows, layer.attention_norm), layer, first_only)
            rows = self._add(residual, attended, layer.attention_output_norm)
            update = self._feed_forward(self._norm(rows, layer.feed_forward_norm), layer)
            return self._add(rows, update, layer.feed_forward_output_norm)
        rows = self._add(residual, self._attend(rows, layer, first_only))
        rows = self._norm(rows, layer.attention_norm)
        rows = self._add(rows, self._feed_forward(rows, layer))
        return self._norm(rows, layer.feed_forward_norm)

    def _add(self, residual: str, update: str, update_norm: str | None = None) -> str:
        """Under RMS norms the residual sum grows past float16's range, so it is float32."""
        update = self._norm(update, update_norm)
        if self._architecture.rms_norm:
            residual = self._layers.widen(residual)
            update = self._layers.widen(update)
        return self._graph.op("Add", residual, update)

    def _norm(self, rows: str, name: str | None) -> str:
        if name is None:
            return rows
        norm = self._layers.rms_norm if self._architecture.rms_norm else self._layers.norm
        return norm(rows, name, self._architecture.norm_epsilon)

    def _feed_forward(self, rows: str, layer: TransformerLayer) -> str:
        graph = self._graph
        nonlinearity = self._architecture.nonlinearity
        (hidden,) = self._layers.project(rows, layer.up)
        if self._architecture.gated:
            first, second = graph.halves(hidden)
            hidden = graph.op("Mul", graph.activate(first, nonlinearity), second)
        else:
            hidden = graph.activate(hidden, nonlinearity)
        return self._layers.project(hidden, layer.down)[0]

    def _attend(self, rows: str, layer: TransformerLayer, first_only: bool) -> str:
        query, key, value = self._query_key_value(rows, layer, first_only)
        query = self._norm_heads(query, layer.query_norm)
        key = self._norm_heads(key, layer.key_norm)
        attend = self._attention.attend_first if first_only else self._attention.attend
        return self._layers.project(attend(layer, query, key, value), layer.attention_output)[0]

    def _query_key_value(self, rows: str, layer: TransformerLayer, first_only: bool) -> list[str]:
        graph = self._graph
        project = self._layers.project
        if len(layer.qkv) == 1:
            (fused,) = project(rows, *layer.qkv)
            heads = self._architecture.heads
            values_start = heads.query_width + heads.key_width
            query = graph.columns(fused, 0, heads.query_width)
            key = graph.columns(fused, heads.query_width, values_start)
            value = graph.columns(fused, values_start, values_start + heads.key_width)
            return [self.packing.first_tokens(query) if first_only else query, key, value]
        if first_only:
            queries = project(self.packing.first_tokens(rows), layer.qkv[0])
            return queries + project(rows, *layer.qkv[1:])
        return project(rows, *layer.qkv)

    def _norm_heads(self, rows: str, name: str | None) -> str:
        if name is None:
            return rows
        by_head = self._graph.reshape(rows, 0, -1, self._architecture.heads.width)
        return self._graph.reshape(self._norm(by_head, name), 0, -1)

    def _add_convolution(self, convolution: Dense, embeddings: str, rows: str) -> str:
        graph = self._graph
        inputs = self._layers.weights.shape(f"{convolution.linear}.weight")[1]
        radius = inputs // self._architecture.width // 2
        neighbourhoods = self.packing.neighbourhoods(embeddings, radius, self._layers.scalar(0))
        update = self._layers.linear(neighbourhoods, convolution.linear)
        update = graph.activate(update, convolution.nonlinearity)
        return self._norm(self._add(rows, update), convolution.norm)
