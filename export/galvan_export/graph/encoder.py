"""The transformer encoder, written once for every family over the packed layout."""

from functools import cached_property
from typing import Any

import numpy as np

from galvan_export.families import Family
from galvan_export.graph.builder import Layers
from galvan_export.graph.packing import Packing

_LOCAL, _GLOBAL = "sliding_attention", "full_attention"


class Encoder:
    def __init__(
        self, layers: Layers, family: Family, config: dict[str, Any], max_length: int
    ) -> None:
        self.layers, self.graph, self.family, self.config = layers, layers.graph, family, config
        self.packing = Packing(self.graph)
        self._max_length = max_length
        self._heads: int = config["num_attention_heads"]
        self._width: int = config["hidden_size"]

    def states(self, *, first_only: bool = False) -> list[str]:
        """The embeddings, then each layer's output: [tokens, width].

        With `first_only`, the last is [inputs, width]: a head that reads each input's first token
        needs the others only as the last layer's keys and values.
        """
        states = [self._embed()]
        depth = self.config["num_hidden_layers"]
        for index in range(depth):
            states.append(self._layer(states[-1], index, first_only and index == depth - 1))
        if self.family.final_norm:
            states[-1] = self.norm(states[-1], self.family.final_norm)
        return states

    def norm(self, rows: str, layer: str) -> str:
        return self.layers.norm(rows, layer, float(self.config["layer_norm_eps"]))

    def _embed(self) -> str:
        g, layers, family, packing = self.graph, self.layers, self.family, self.packing
        rows = layers.lookup(packing.ids, family.words)
        if layers.has("embeddings.token_type_embeddings"):
            types = g.input("token_type_ids", "tokens")
            rows = g.op("Add", rows, layers.lookup(types, "embeddings.token_type_embeddings"))
        if family.positions != "rotary":
            positions = packing.positions
            if family.positions == "after_padding":
                positions = packing.positions_after(self.config["pad_token_id"])
            rows = g.op("Add", rows, layers.lookup(positions, "embeddings.position_embeddings"))
        rows = self.norm(rows, family.embedding_norm)
        if layers.has(family.embedding_projection):
            rows = layers.linear(rows, family.embedding_projection)
        return rows

    def _layer(self, rows: str, index: int, first_only: bool) -> str:
        g, family, config = self.graph, self.family, self.config
        group = index * config.get("num_hidden_groups", 1) // config["num_hidden_layers"]
        at = family.layer.format(layer=index, group=group)
        kept = self.packing.firsts(rows) if first_only else rows
        if family.pre_norm:
            # The first layer's input was normalised with the embeddings.
            normed = self.norm(rows, at + family.attention_norm) if index else rows
            rows = g.op("Add", kept, self._attend(normed, at, index, first_only))
            return g.op("Add", rows, self._feed(self.norm(rows, at + family.output_norm), at))
        rows = g.op("Add", kept, self._attend(rows, at, index, first_only))
        rows = self.norm(rows, at + family.attention_norm)
        return self.norm(g.op("Add", rows, self._feed(rows, at)), at + family.output_norm)

    def _feed(self, rows: str, at: str) -> str:
        g, activation = self.graph, self.config["hidden_act"]
        (wide,) = self.layers.project(rows, at + self.family.up)
        if self.family.gated:
            half = self.config["intermediate_size"]
            gate = g.slice(wide, half, 2 * half)
            wide = g.op("Mul", g.activate(g.slice(wide, 0, half), activation), gate)
        else:
            wide = g.activate(wide, activation)
        return self.layers.project(wide, at + self.family.down)[0]

    def _attend(self, rows: str, at: str, index: int, first_only: bool) -> str:
        g, packing = self.graph, self.packing
        query, key, value = self._query_key_value(rows, at, first_only)
        key, value = packing.to_grid(key), packing.to_grid(value)  # [inputs, longest, width]
        query = g.reshape(query, 0, 1, -1) if first_only else packing.to_grid(query)
        bias = self._relative_bias if self.family.relative_bias else ""
        if self.family.positions == "rotary":
            kind = self._attention_kind(index)
            key = self._rotate(key, kind)
            query = query if first_only else self._rotate(query, kind)  # position 0 is not turned
            bias = self._window if kind == _LOCAL else ""
        if bias and first_only:
            bias = g.op("Gather", bias, g.constant([0]), axis=-2)
        heads = {"q_num_heads": self._heads, "kv_num_heads": self._heads}
        mixed = g.op("Attention", query, key, value, bias, "", "", packing.lengths, **heads)
        mixed = g.reshape(mixed, 0, -1) if first_only else packing.from_grid(mixed)
        return self.layers.project(mixed, at + self.family.attention_out)[0]

    def _query_key_value(self, rows: str, at: str, first_only: bool) -> list[str]:
        project, names = self.layers.project, [at + name for name in self.family.qkv]
        if len(names) == 1:
            (fused,), width = project(rows, *names), self._width
            query, *rest = (self.graph.slice(fused, i * width, (i + 1) * width) for i in range(3))
            return [self.packing.firsts(query) if first_only else query, *rest]
        if first_only:
            return project(self.packing.firsts(rows), names[0]) + project(rows, *names[1:])
        return project(rows, *names)

    @cached_property
    def _relative_bias(self) -> str:
        """MPNet's learned bias for each pair of positions: [1, heads, longest, longest]."""
        g, reach = self.graph, self._max_length
        distances = np.arange(-reach, reach + 1)
        size = np.abs(distances)
        # Of 16 buckets each way, 8 hold one distance each; the rest widen by root 2 up to 128.
        far = np.floor(np.log2(np.maximum(size, 1) ** 2)).astype(np.int64) + 2
        buckets = np.where(size < 8, size, np.minimum(far, 15)) + 16 * (distances > 0)
        table = self.layers.weights[f"{self.family.relative_bias}.weight"][buckets].T[None]
        biases = g.weight("relative_bias", lambda: table.astype(self.layers.dtype))
        places = g.op("Add", self.packing.distances, g.constant(reach))
        return g.op("Gather", biases, places, axis=2)

    def _attention_kind(self, index: int) -> str:
        if kinds := self.config.get("layer_types"):
            return str(kinds[index])
        return _LOCAL if index % self.config["global_attn_every_n_layers"] else _GLOBAL

    @cached_property
    def _window(self) -> str:
        """Whether a key is near enough to a query for a local layer: [longest, longest]."""
        g = self.graph
        reach = g.constant(self.config["local_attention"] // 2)
        return g.op("LessOrEqual", g.op("Abs", self.packing.distances), reach)

    def _rotate(self, grid: str, kind: str) -> str:
        g, config, size = self.graph, self.config, self._width // self._heads
        old = config["local_rope_theta" if kind == _LOCAL else "global_rope_theta"]
        stated = (config.get("rope_parameters") or {}).get(kind, {}).get("rope_theta")
        theta = stated or old or config["global_rope_theta"]
        # In float32, because that rounding is part of what the model was trained with.
        speeds = 1 / np.float32(theta) ** (np.arange(0, size, 2, dtype=np.float32) / size)
        angles = np.outer(np.arange(self._max_length, dtype=np.float32), speeds)
        cos = g.weight(f"cos/{kind}", lambda: np.cos(angles).astype(self.layers.dtype))
        sin = g.weight(f"sin/{kind}", lambda: np.sin(angles).astype(self.layers.dtype))
        positions = self.packing.to_grid(self.packing.positions)
        return g.op("RotaryEmbedding", grid, cos, sin, positions, num_heads=self._heads)
