"""Lowers an architecture to the C `Model`.

The kernels trust every size that they are given, so each is checked here against the tensors.
"""

from pathlib import Path
from typing import Any

import numpy as np

from galvan_core.bundle.architecture import (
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
        if architecture.width % architecture.attention_heads:
            raise ValueError("the attention heads do not divide the width")
        self._architecture = architecture
        self._memory = WeightMemory(weight_file, architecture.tensors)
        self._packer = Packer(self._memory, int8_prefix(list(architecture.tensors), weight_bits))

        modes = architecture.pooling.modes if architecture.pooling else ()
        head, head_width = self._head(architecture.width * max(len(modes), 1))
        self._head_steps = ffi.new("HeadStep[]", head)
        self._pooling = ffi.new("PoolingMode[]", [_constant(mode) for mode in modes])
        self._layers = ffi.new("Layer[]", [self._layer(layer) for layer in architecture.layers])
        fields = {
            "width": architecture.width,
            "attention_heads": architecture.attention_heads,
            "max_length": architecture.max_length,
            "pre_norm": architecture.pre_norm,
            "nonlinearity": _constant(architecture.nonlinearity),
            "layer_count": len(architecture.layers),
            "layers": self._layers,
            "final_norm": self._norm(architecture.final_norm, architecture.width),
            "pooling_count": len(modes),
            "pooling": self._pooling,
            "max_over_tokens": architecture.max_over_tokens,
            "head_count": len(head),
            "head": self._head_steps,
            "output_width": min(head_width, architecture.truncate_to or head_width),
        }
        if architecture.relative_bias:
            shape = (1, architecture.attention_heads, 2 * architecture.max_length + 1)
            table = self._memory.read(RELATIVE_BIAS, np.float32, shape)
            fields["relative_bias"] = self._packer.vector(table.ravel(), extra_strips=2)
        self.struct = ffi.new("Model *", fields | self._embeddings())

    def _embeddings(self) -> Fields:
        architecture = self._architecture
        word_table = f"float32/{architecture.word_embeddings}.weight"
        width = self._memory.map(word_table, np.float32, (None, None)).shape[1]
        padding_id = -1 if architecture.positions_after is None else architecture.positions_after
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
        linear = self._packer.linear
        up = linear([layer.up], width, half=0 if architecture.gated else None)
        fields = {
            "attention_norm": self._norm(layer.attention_norm, width),
            "qkv": linear(layer.qkv, width, 3 * width),
            "attention_output": linear([layer.attention_output], width, width),
            "feed_forward_norm": self._norm(layer.feed_forward_norm, width),
            "up": up,
            "gate": linear([layer.up], width, half=1) if architecture.gated else {},
            "down": linear([layer.down], up["outputs"], width),
            "window": architecture.max_length,
        }
        if layer.window is not None:
            fields["window"] = min(layer.window, architecture.max_length)
        if layer.rope_theta:
            shape = (architecture.max_length, width // architecture.attention_heads // 2)
            cos_table, sin_table = rope_tables(layer.rope_theta)
            fields["rope_cos"] = self._array(cos_table, shape)
            fields["rope_sin"] = self._array(sin_table, shape)
        return fields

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
        return self._packer.norm(name, width, self._architecture.norm_epsilon)

    def _table(self, name: str | None, width: int, min_rows: int = 1) -> Fields:
        if name is None:
            return {}
        table = self._memory.map(f"float32/{name}.weight", np.float32, (None, width))
        if len(table) < min_rows:
            raise ValueError(f"{name} has {len(table)} rows, and needs {min_rows}")
        return {"rows": len(table), "values": self._packer.pointer(table)}

    def _array(self, name: str, shape: tuple[int, ...]) -> Any:
        return self._packer.pointer(self._memory.map(name, np.float32, shape))


def _constant(name: str) -> int:
    return int(getattr(library(), name.upper()))
