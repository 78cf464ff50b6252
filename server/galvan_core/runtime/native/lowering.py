"""Lowers an architecture to the C `Model`.

The kernels trust every size that they are given, so each is checked here against the tensors.
"""

from pathlib import Path
from typing import Any

import numpy as np

from galvan_core.bundle.architecture import (
    POSITION_BUCKETS,
    RELATIVE_BIAS,
    Architecture,
    HeadStep,
    TransformerLayer,
    rope_tables,
)
from galvan_core.runtime.native.library import ffi, library
from galvan_core.runtime.native.memory import WeightMemory
from galvan_core.runtime.native.packing import Fields, Packer, int8_prefix


class LoweredModel:
    """A C `Model`, with the memory that it points to. Damage is raised as a ValueError."""

    def __init__(self, architecture: Architecture, weight_file: Path, weight_bits: int) -> None:
        heads = architecture.heads
        if not heads.width or heads.count % heads.key_value_count:
            raise ValueError("the attention heads do not fit the width, or the keys' heads")
        self._architecture = architecture
        self._memory = WeightMemory(weight_file, architecture.tensors)
        self._packer = Packer(self._memory, int8_prefix(list(architecture.tensors), weight_bits))

        self._position_linears: list[Any] = []
        modes = architecture.pooling.modes if architecture.pooling else ()
        head, head_width = self._head(architecture.width * max(len(modes), 1))
        self._head_steps = ffi.new("HeadStep[]", head)
        self._pooling = ffi.new("PoolingMode[]", [_constant(mode) for mode in modes])
        self._layers = ffi.new("Layer[]", [self._layer(layer) for layer in architecture.layers])
        fields = {
            "width": architecture.width,
            "attention_heads": heads.count,
            "key_value_heads": heads.key_value_count,
            "head_width": heads.width,
            "attention_scale": heads.scale,
            "causal": architecture.causal,
            "max_length": architecture.max_length,
            "pre_norm": architecture.pre_norm,
            "nonlinearity": _constant(architecture.nonlinearity),
            "layer_count": len(architecture.layers),
            "layers": self._layers,
            "convolution": self._convolution(),
            "final_norm": self._norm(architecture.final_norm, architecture.width),
            "pooling_count": len(modes),
            "pooling": self._pooling,
            "trailing_padding": _id_or_minus_one(architecture.trailing_padding),
            "max_over_tokens": architecture.max_over_tokens,
            "head_count": len(head),
            "head": self._head_steps,
            "output_width": min(head_width, architecture.truncate_to or head_width),
        }
        self.struct = ffi.new("Model *", fields | self._embeddings() | self._distance_tables())

    def _distance_tables(self) -> Fields:
        architecture = self._architecture
        distances = 2 * architecture.max_length + 1
        if architecture.has_relative_bias:
            shape = (1, architecture.attention_heads, distances)
            table = self._memory.read(RELATIVE_BIAS, np.float32, shape)
            return {"relative_bias": self._packer.vector(table.ravel(), extra_strips=2)}
        if architecture.disentangled:
            count = 2 * architecture.disentangled.span
            buckets = self._memory.read(POSITION_BUCKETS, np.int32, (distances,))
            if buckets.min() < 0 or buckets.max() >= count or np.diff(buckets).max() > 0:
                raise ValueError(f"{POSITION_BUCKETS} are out of range or out of order")
            return {"position_buckets": self._packer.pointer(buckets), "bucket_count": count}
        return {}

    def _embeddings(self) -> Fields:
        architecture = self._architecture
        word_table = f"float32/{architecture.word_embeddings}.weight"
        width = self._memory.map(word_table, np.float32, (None, None)).shape[1]
        padding_id = _id_or_minus_one(architecture.positions_after)
        fields = {
            "embedding_width": width,
            "words": self._table(architecture.word_embeddings, width),
            "token_types": self._table(architecture.token_type_embeddings, width),
            "positions": self._table(
                architecture.position_embeddings, width, padding_id + 1 + architecture.max_length
            ),
            "positions_after": padding_id,
            "embedding_norm": self._norm(architecture.embedding_norm, width),
        }
        if architecture.embedding_projection:
            names = [architecture.embedding_projection]
            fields["embedding_projection"] = self._packer.linear(names, width, architecture.width)
        elif width != architecture.width:
            raise ValueError("the embeddings are not as wide as the layers")
        return fields

    def _layer(self, layer: TransformerLayer) -> Fields:
        architecture = self._architecture
        width = architecture.width
        heads = architecture.heads
        linear = self._packer.linear
        up = linear([layer.up], width, half=0 if architecture.gated else None)
        fields = {
            "attention_norm": self._norm(layer.attention_norm, width),
            "qkv": linear(layer.qkv, width, heads.query_width + 2 * heads.key_width),
            "query_norm": self._norm(layer.query_norm, heads.width),
            "key_norm": self._norm(layer.key_norm, heads.width),
            "attention_output": linear([layer.attention_output], heads.query_width, width),
            "attention_output_norm": self._norm(layer.attention_output_norm, width),
            "feed_forward_norm": self._norm(layer.feed_forward_norm, width),
            "up": up,
            "gate": linear([layer.up], width, half=1) if architecture.gated else {},
            "down": linear([layer.down], up["outputs"], width),
            "feed_forward_output_norm": self._norm(layer.feed_forward_output_norm, width),
            "window": architecture.max_length,
        }
        if layer.window is not None:
            fields["window"] = min(layer.window, architecture.max_length)
        if layer.rope_theta:
            cos_table, sin_table = rope_tables(layer)
            fields["rope_cos"] = self._rope_table(cos_table)
            fields["rope_sin"] = self._rope_table(sin_table)
        if architecture.disentangled:
            buckets = 2 * architecture.disentangled.span
            fields["position_keys"] = self._position_vectors(layer.position_keys, buckets)
            fields["position_queries"] = self._position_vectors(layer.position_queries, buckets)
        return fields

    def _rope_table(self, name: str) -> Any:
        table = self._memory.map(name, np.float32, (None, self._architecture.heads.width // 2))
        if len(table) < self._architecture.max_length:
            raise ValueError(f"{name} has too few rows")
        return self._packer.pointer(table)

    def _position_vectors(self, name: str | None, buckets: int) -> Any:
        heads = self._architecture.heads
        shape = (heads.count, buckets, heads.width)
        vectors = self._memory.read(f"float32/{name}.weight", np.float32, shape)
        linears = ffi.new("Linear[]", [self._packer.matrix(weight) for weight in vectors])
        self._position_linears.append(linears)
        return linears

    def _convolution(self) -> Fields:
        convolution = self._architecture.convolution
        if convolution is None:
            return {}
        width = self._architecture.width
        weight = f"float32/{convolution.linear}.weight"
        inputs = self._memory.map(weight, np.float32, (width, None)).shape[1]
        if inputs % (2 * width) != width:
            raise ValueError(f"{convolution.linear} does not read an odd number of tokens")
        return self._head_step(convolution, inputs)

    def _head(self, width: int) -> tuple[list[Fields], int]:
        """Return the head's steps for inputs of that width, and the width of its outputs."""
        steps = []
        for step in self._architecture.head:
            steps.append(self._head_step(step, width))
            if step != "normalize":
                width = steps[-1]["linear"]["outputs"]
        return steps, width

    def _head_step(self, step: HeadStep, inputs: int) -> Fields:
        if step == "normalize":
            return {}
        adds_its_input = step.residual and not step.residual_projection
        linear = self._packer.linear([step.linear], inputs, inputs if adds_its_input else None)
        epsilon = step.norm_epsilon or self._architecture.norm_epsilon
        fields = {
            "linear": linear,
            "nonlinearity": _constant(step.nonlinearity),
            "norm": self._packer.norm(step.norm, linear["outputs"], epsilon),
            "residual": step.residual,
        }
        if step.residual_projection:
            names = [step.residual_projection]
            fields["residual_projection"] = self._packer.linear(names, inputs, linear["outputs"])
        return fields

    def _norm(self, name: str | None, width: int) -> Fields:
        architecture = self._architecture
        norm = self._packer.norm(name, width, architecture.norm_epsilon)
        return norm | {"is_rms": architecture.rms_norm}

    def _table(self, name: str | None, width: int, min_rows: int = 1) -> Fields:
        if name is None:
            return {}
        table = self._memory.map(f"float32/{name}.weight", np.float32, (None, width))
        if len(table) < min_rows:
            raise ValueError(f"{name} has {len(table)} rows, and needs {min_rows}")
        return {"rows": len(table), "values": self._packer.pointer(table)}


def _id_or_minus_one(token_id: int | None) -> int:
    return -1 if token_id is None else token_id


def _constant(name: str) -> int:
    return int(getattr(library(), name.upper()))
