"""What a tuned model computes, in a form that does not depend on any runtime.

Export builds this description from a family and a config, and lowers it to the ONNX graphs. It is
kept in the bundle with the position of every tensor, so that another runtime can run the model
without reading those graphs.

A layer is known by its name in the checkpoint, or by one that its family made up for weights that
it computed from the checkpoint's. Its tensors are `NAME.weight` and, if it has one, `NAME.bias`. In
the weight file, their type comes first, as in `float32/NAME.weight`. An int8 layer has a weight of
shape [inputs, outputs] and a `NAME.scale` for each output. The first of the layers that read one
input also has a `NAME.gain`, by which that input is multiplied.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from galvan_core.bundle.manifest import (
    ARCHITECTURE,
    POOLED_OUTPUTS,
    Bundle,
    Frozen,
    Manifest,
    Pooling,
    damaged,
    layer_output,
    read_fields,
)
from galvan_core.support.hashing import digest

Nonlinearity = Literal["gelu", "gelu_tanh", "relu", "silu", "tanh", "sigmoid", "identity"]

_FORMAT = 2  # Releases refuse unknown keys, so a new one needs a new number.
# These keys are saved only where they are set, and an architecture that sets none is of format 1.
_FORMAT_2_KEYS = {
    "key_value_heads",
    "head_width",
    "attention_scale",
    "causal",
    "rms_norm",
    "alibi",
    "disentangled",
    "convolution",
    "trailing_padding",
    "max_over_tokens",
    "has_unattended_suffix",
}
_FORMAT_2_LAYER_KEYS = {
    "rope_scaling",
    "query_norm",
    "key_norm",
    "attention_output_norm",
    "feed_forward_output_norm",
    "position_keys",
    "position_queries",
}
_FORMAT_2_HEAD_KEYS = {"norm_epsilon"}

INT8 = "int8"
"""These weights use 7 bits, so that any CPU can multiply them without overflow."""
FULL_INT8 = "full_int8"
"""These use all 8 bits, for CPUs with a dot product instruction. They share INT8's gains."""
RELATIVE_BIAS = "relative_bias"
"""This table has each head's bias for every distance: [1, heads, 2 * max_length + 1]."""
POSITION_BUCKETS = "position_buckets"
"""This table has disentangled attention's bucket for every distance: [2 * max_length + 1]."""


class RopeScaling(Frozen):
    divisors: tuple[float, ...]
    """Each of RoPE's frequencies is divided by its own."""
    magnitude: float = 1.0
    """The cosines and sines are multiplied by this."""


class TransformerLayer(Frozen):
    """Self-attention and then a feed-forward network, each with a residual connection."""

    qkv: tuple[str, ...] = Field(min_length=1)
    """The query, key and value projections, or one projection that gives all three."""
    attention_output: str
    attention_norm: str | None
    up: str
    down: str
    feed_forward_norm: str
    rope_theta: float | None = None
    """The base of the RoPE frequencies, if queries and keys are rotated."""
    rope_scaling: RopeScaling | None = None
    window: NonNegativeInt | None = None
    """The greatest distance from a query to the keys that it attends to, if there is one."""
    query_norm: str | None = None
    key_norm: str | None = None
    """These two normalise each head's query and key, before they are rotated."""
    attention_output_norm: str | None = None
    feed_forward_output_norm: str | None = None
    """In a pre-norm model, these two normalise what is added to the residual."""
    position_keys: str | None = None
    position_queries: str | None = None
    """For disentangled attention, these two are each [heads, buckets, head width]."""


class Dense(Frozen):
    """One step of a head: a linear layer, a nonlinearity, and optionally a norm or a residual."""

    linear: str
    nonlinearity: Nonlinearity = "identity"
    norm: str | None = None
    norm_epsilon: float | None = None
    """If this is given, the norm is a LayerNorm with this epsilon, whatever the encoder's are."""
    residual: bool = False
    residual_projection: str | None = None


HeadStep = Dense | Literal["normalize"]


class DisentangledAttention(Frozen):
    """As in DeBERTa, a query and a key are each also scored against their distance's bucket."""

    span: PositiveInt
    """Each direction has this many buckets."""
    max_distance: PositiveInt | None
    """The outer half of the buckets widen so as to reach this far. Without it, none is wide."""


@dataclass(frozen=True, kw_only=True)
class AttentionHeads:
    count: int
    key_value_count: int
    """Neighbouring heads share their keys and values, if this is less than their count."""
    width: int
    scale: float
    """Scores are multiplied by this."""

    @property
    def query_width(self) -> int:
        return self.count * self.width

    @property
    def key_width(self) -> int:
        return self.key_value_count * self.width


class StoredTensor(Frozen):
    """Where a tensor lies in the bundle's weight file. Its elements are in row-major order."""

    dtype: str
    shape: tuple[int, ...]
    offset: int


class Architecture(Frozen):
    format: int = _FORMAT
    width: PositiveInt
    attention_heads: PositiveInt
    key_value_heads: PositiveInt | None = None
    head_width: PositiveInt | None = None
    attention_scale: float | None = None
    """Where one of these three is None, `heads` gives the usual value."""
    causal: bool = False
    """Whether a query attends only to the keys up to its own."""
    max_length: int = Field(gt=0, le=2**24)
    norm_epsilon: float
    rms_norm: bool = False
    """Whether the encoder's norms are RMS norms. A head's norm is always a LayerNorm."""
    pre_norm: bool
    """Whether a layer normalises the input of each half, or else each half's residual sum."""
    nonlinearity: Nonlinearity
    gated: bool
    """Whether the second half of the `up` projection multiplies the activated first half."""

    word_embeddings: str
    token_type_embeddings: str | None
    position_embeddings: str | None
    positions_after: NonNegativeInt | None
    """As in RoBERTa, positions count from just after this padding id, and skip padding tokens."""
    embedding_norm: str | None
    embedding_projection: str | None
    relative_bias: str | None
    """MPNet's attention bias for each bucket of distances, which all layers share."""
    alibi: bool = False
    """Whether the attention bias instead falls evenly with the distance."""
    disentangled: DisentangledAttention | None = None
    layers: tuple[TransformerLayer, ...]
    convolution: Dense | None = None
    """As in DeBERTa v2, this reads the embeddings of each token and its neighbours, end to end.
    Its output is added to the first layer's, and its norm is applied to the sum."""
    final_norm: str | None

    pooling: Pooling | None
    """Without pooling, the head is applied to every token."""
    trailing_padding: NonNegativeInt | None = None
    """Last-token pooling passes over tokens with this id, as a decoder's classifier does."""
    head: tuple[HeadStep, ...]
    truncate_to: PositiveInt | None
    """How many of the head's first outputs are kept, if not all are."""
    max_over_tokens: bool = False
    """Whether, as in SPLADE, an input's output is the maximum of its tokens' outputs."""
    has_unattended_suffix: bool = False
    """Whether, as in ColBERT, an input may end in tokens that are queries but not keys."""

    tensors: dict[str, StoredTensor] = {}

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return a bundle's architecture. Adopted, traced and older bundles have none."""
        path = folder / ARCHITECTURE
        if not path.exists():
            return None
        try:
            return cls.model_validate(read_fields(path, _FORMAT))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from error

    def save(self, folder: Path) -> None:
        """Write the oldest format that can hold it, so that older releases read what they can."""
        fields = self.model_dump(mode="json")
        groups = [(fields, _FORMAT_2_KEYS)]
        groups += [(layer, _FORMAT_2_LAYER_KEYS) for layer in fields["layers"]]
        groups += [(step, _FORMAT_2_HEAD_KEYS) for step in fields["head"] if step != "normalize"]
        fields["format"] = 1
        for group, new_keys in groups:
            for key in new_keys:
                if group[key] is None or group[key] is False:
                    del group[key]
                else:
                    fields["format"] = 2
        (folder / ARCHITECTURE).write_text(json.dumps(fields, indent=1), "utf-8")

    def check_matches(self, manifest: Manifest) -> None:
        """Raise a ValueError unless this describes the model that the manifest does."""
        token_outputs = tuple(layer_output(index) for index in range(len(self.layers) + 1))
        tokens_graph = manifest.graphs.get("tokens")
        is_pooled = bool(self.pooling and self.pooling.modes) or self.max_over_tokens
        if (
            self.max_length != manifest.max_length
            or is_pooled != (manifest.task_output in POOLED_OUTPUTS)
            or (tokens_graph and tokens_graph.outputs != token_outputs)
        ):
            raise ValueError(f"{ARCHITECTURE} does not agree with the manifest")

    @property
    def heads(self) -> AttentionHeads:
        width = self.head_width or self.width // self.attention_heads
        return AttentionHeads(
            count=self.attention_heads,
            key_value_count=self.key_value_heads or self.attention_heads,
            width=width,
            scale=self.attention_scale or 1 / math.sqrt(max(width, 1)),
        )

    @property
    def has_relative_bias(self) -> bool:
        return self.alibi or self.relative_bias is not None

    @property
    def reads_first_token_only(self) -> bool:
        return self.pooling == Pooling(modes=("cls",)) and not self.convolution


def rope_tables(layer: TransformerLayer) -> tuple[str, str]:
    """Return the names of RoPE's cosines and sines, each [max_length or more, head width / 2]."""
    name = str(layer.rope_theta)
    if layer.rope_scaling:
        name += f"/{digest(layer.rope_scaling.model_dump())}"
    return f"cos/{name}", f"sin/{name}"


def lacks_architecture(bundle: Bundle) -> bool:
    """Whether this is a tuned bundle for a CPU from a release that wrote no architecture."""
    manifest = bundle.manifest
    could_use_one = manifest.method == "tuned" and manifest.precision != "float16"
    return could_use_one and not (bundle.path / ARCHITECTURE).exists()
