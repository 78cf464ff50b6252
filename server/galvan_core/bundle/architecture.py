"""What a tuned model computes, in a form that does not depend on any runtime.

Export builds this description from a family and a config, and lowers it to the ONNX graphs. It is
kept in the bundle with the position of every tensor, so that another runtime can run the model
without reading those graphs.

A layer is known by its name in the checkpoint. Its tensors are `NAME.weight` and, if it has one,
`NAME.bias`.
"""

from pathlib import Path
from typing import Literal, Self

from galvan_core.bundle.manifest import ARCHITECTURE, Frozen, Pooling, damaged

Nonlinearity = Literal["gelu", "gelu_tanh", "relu", "silu", "tanh", "sigmoid", "identity"]


class TransformerLayer(Frozen):
    """Self-attention and then a feed-forward network, each with a residual connection."""

    qkv: tuple[str, ...]
    """The query, key and value projections, or one projection that gives all three."""
    attention_output: str
    attention_norm: str | None
    up: str
    down: str
    feed_forward_norm: str
    rope_theta: float | None = None
    """The base of the RoPE frequencies, if queries and keys are rotated."""
    window: int | None = None
    """The greatest distance from a query to the keys that it attends to, if there is one."""


class Dense(Frozen):
    """One step of a head: a linear layer, a nonlinearity, and optionally a norm or a residual."""

    linear: str
    nonlinearity: Nonlinearity = "identity"
    norm: str | None = None
    residual: bool = False
    residual_projection: str | None = None


HeadStep = Dense | Literal["normalize"]


class StoredTensor(Frozen):
    """Where a tensor lies in the bundle's weight file. Its elements are in row-major order."""

    dtype: str
    shape: tuple[int, ...]
    offset: int


class Architecture(Frozen):
    width: int
    attention_heads: int
    max_length: int
    norm_epsilon: float
    pre_norm: bool
    """Whether a layer normalises the input of each half, or else each half's residual sum."""
    nonlinearity: Nonlinearity
    gated: bool
    """Whether the second half of the `up` projection multiplies the activated first half."""

    word_embeddings: str
    token_type_embeddings: str | None
    position_embeddings: str | None
    positions_after: int | None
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
    truncate_to: int | None
    """How many of the head's first outputs are kept, if not all are."""

    tensors: dict[str, StoredTensor] = {}

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return a bundle's architecture. Adopted, traced and older bundles have none."""
        path = folder / ARCHITECTURE
        if not path.exists():
            return None
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError) as error:
            raise damaged(folder, error) from error

    def save(self, folder: Path) -> None:
        (folder / ARCHITECTURE).write_text(self.model_dump_json(indent=1), "utf-8")

    @property
    def reads_first_token_only(self) -> bool:
        return self.pooling == Pooling(modes=("cls",))
