"""What a family says about its models: their weights' names, and where they differ from BERT."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from galvan_core.bundle.architecture import Dense, Nonlinearity, TransformerLayer
from galvan_export.tasks.task import Config, HeadName

Heads = dict[HeadName, tuple[Dense, ...]]

NONLINEARITIES: dict[str, Nonlinearity] = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
    "tanh": "tanh",
    "sigmoid": "sigmoid",
    "identity": "identity",
}
"""What the names in a config mean."""

_BERT_DEFAULTS = {"hidden_act": "gelu", "layer_norm_eps": 1e-12}


@dataclass(frozen=True, kw_only=True)
class Family:
    prefix: str
    """What a checkpoint with a head puts before the names of the encoder's weights."""
    layer: Callable[[Config, int], TransformerLayer]
    """Describes the layer with a given index."""
    heads: Callable[[Config], Heads]

    positions: Literal["absolute", "after_padding", "rotary"] = "absolute"
    pre_norm: bool = False
    gated: bool = False
    word_embeddings: str = "embeddings.word_embeddings"
    embedding_norm: str = "embeddings.LayerNorm"
    embedding_projection: str | None = None
    relative_bias: str | None = None
    final_norm: str | None = None

    config_names: dict[str, str] = field(default_factory=dict)
    """For a setting that the family names differently, BERT's name and the family's."""
    config_defaults: Config = field(default_factory=dict)

    def complete(self, config: Config) -> Config:
        """Return the config under BERT's names, with the defaults that transformers would add."""
        completed = _BERT_DEFAULTS | self.config_defaults | config
        for bert_name, family_name in self.config_names.items():
            if family_name in config:
                completed[bert_name] = config[family_name]
        if completed.get("pad_token_id") is None:
            completed["pad_token_id"] = 1
        return completed


def linear_token_heads() -> Heads:
    """Return the tagging and answering heads that most families share."""
    return {"token": (Dense(linear="classifier"),), "span": (Dense(linear="qa_outputs"),)}
