"""What a tuned model computes, in a form that does not depend on any runtime.

Export builds this description from a family and a config, and lowers it to the ONNX graphs. It is
kept in the bundle with the position of every tensor, so that another runtime can run the model
without reading those graphs.

A layer is known by its name in the checkpoint. Its tensors are `NAME.weight` and, if it has one,
`NAME.bias`. In the weight file, their type comes first, as in `float32/NAME.weight`. An int8 layer
has a weight of shape [inputs, outputs] and a `NAME.scale` for each output. The first of the layers
that read one input also has a `NAME.gain`, by which that input is multiplied.
"""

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

Nonlinearity = Literal["gelu", "gelu_tanh", "relu", "silu", "tanh", "sigmoid", "identity"]

_FORMAT = 1  # Releases refuse unknown keys, so a new one needs a new number.

INT8 = "int8"
"""These weights use 7 bits, so that any CPU can multiply them without overflow."""
FULL_INT8 = "full_int8"
"""These use all 8 bits, for CPUs with a dot product instruction. They share INT8's gains."""
RELATIVE_BIAS = "relative_bias"
"""This table has each head's bias for every distance: [1, heads, 2 * max_length + 1]."""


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
    window: NonNegativeInt | None = None
    """The greatest distance from a query to the keys that it attends to, if there is one."""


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


class StoredTensor(Frozen):
    """Where a tensor lies in the bundle's weight file. Its elements are in row-major order."""

    dtype: str
    shape: tuple[int, ...]
    offset: int


class Architecture(Frozen):
    format: int = _FORMAT
    width: PositiveInt
    attention_heads: PositiveInt
    max_length: int = Field(gt=0, le=2**24)
    norm_epsilon: float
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
    embedding_norm: str
    embedding_projection: str | None
    relative_bias: str | None
    """MPNet's attention bias for each bucket of distances, which all layers share."""
    layers: tuple[TransformerLayer, ...]
    final_norm: str | None

    pooling: Pooling | None
    """Without pooling, the head is applied to every token."""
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
        (folder / ARCHITECTURE).write_text(self.model_dump_json(indent=1), "utf-8")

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
    def reads_first_token_only(self) -> bool:
        return self.pooling == Pooling(modes=("cls",))


def rope_tables(theta: float) -> tuple[str, str]:
    """Return the names of RoPE's cosines and sines, each [max_length, head width / 2]."""
    return f"cos/{theta}", f"sin/{theta}"


def lacks_architecture(bundle: Bundle) -> bool:
    """Whether this is a tuned bundle for a CPU from a release that wrote no architecture."""
    manifest = bundle.manifest
    could_use_one = manifest.method == "tuned" and manifest.precision != "float16"
    return could_use_one and not (bundle.path / ARCHITECTURE).exists()
