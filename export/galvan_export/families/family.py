"""What a family says about its models: their weights' names, and where they differ from BERT."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from galvan_core.bundle.architecture import Dense, Nonlinearity, TransformerLayer
from galvan_export.checkpoint.weights import Weights
from galvan_export.tasks.task import Config, HeadName

Heads = dict[HeadName, tuple[Dense, ...]]
Fields = dict[str, Any]
"""Some of the fields of an `Architecture` or of a layer."""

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

# These are the kinds of layer in a config's `layer_types`.
LOCAL = "sliding_attention"
GLOBAL = "full_attention"

_BERT_DEFAULTS = {"hidden_act": "gelu", "layer_norm_eps": 1e-12}
_BERT_FIXED_SETTINGS = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "inner_group_num": 1,
    "relative_attention_num_buckets": 32,
    "pruned_heads": {},
}


class UnsupportedError(Exception):
    """Names something of a model's that an `Architecture` cannot hold."""


@dataclass(frozen=True, kw_only=True)
class Family:
    prefixes: tuple[str, ...]
    """What a checkpoint with a head may put before the names of the encoder's weights."""
    layer: Callable[[Config, int], TransformerLayer]
    """Describes the layer with a given index."""
    heads: Callable[[Config], Heads]
    fields: Callable[[Config], Fields] = lambda _: {}
    """Gives the fields of the `Architecture` that only some families set."""
    define_weights: Callable[[Config, Weights], None] = lambda _config, _weights: None
    """Adds the weights that the description names, but that are computed from the stored ones."""

    positions: Literal["absolute", "after_padding", "relative"] = "absolute"
    """Relative positions have no embeddings. They act in attention, as RoPE does."""
    pre_norm: bool = False
    gated: bool = False
    word_embeddings: str = "embeddings.word_embeddings"
    embedding_norm: str | None = "embeddings.LayerNorm"
    embedding_projection: str | None = None
    relative_bias: str | None = None
    final_norm: str | None = None

    config_names: dict[str, str] = field(default_factory=dict)
    """For a setting that the family names differently, BERT's name and the family's."""
    config_defaults: Config = field(default_factory=dict)
    fixed_settings: Config = field(default_factory=_BERT_FIXED_SETTINGS.copy)
    """Settings that would change the arithmetic, each with the one value that is supported."""

    def complete(self, config: Config) -> Config:
        """Return the config under BERT's names, with the defaults that transformers would add."""
        completed = _BERT_DEFAULTS | self.config_defaults | config
        for bert_name, family_name in self.config_names.items():
            if family_name in config:
                completed[bert_name] = config[family_name]
        if self.positions == "after_padding" and completed.get("pad_token_id") is None:
            completed["pad_token_id"] = 1
        return completed


def unsupported_setting(config: Config, key: str) -> UnsupportedError:
    return UnsupportedError(f"{key} = {config.get(key)!r}")


def nonlinearity(config: Config, key: str) -> Nonlinearity:
    if config[key] not in NONLINEARITIES:
        raise unsupported_setting(config, key)
    return NONLINEARITIES[config[key]]


def stated_layer_type(config: Config, index: int) -> str | None:
    layer_types = config.get("layer_types")
    if not layer_types:
        return None
    if index >= len(layer_types) or layer_types[index] not in (LOCAL, GLOBAL):
        raise unsupported_setting(config, "layer_types")
    return str(layer_types[index])


def linear_token_heads() -> Heads:
    """Return the tagging and answering heads that most families share."""
    return {"token": (Dense(linear="classifier"),), "span": (Dense(linear="qa_outputs"),)}


def join_layers(weights: Weights, name: str, first: str, second: str) -> None:
    """Define a linear layer whose outputs are those of two stored ones, end to end."""

    def join(parameter: str) -> None:
        parts = (f"{first}.{parameter}", f"{second}.{parameter}")
        if parts[0] in weights:
            weights.define(
                f"{name}.{parameter}", lambda: np.concatenate([weights[part] for part in parts])
            )

    join("weight")
    join("bias")
