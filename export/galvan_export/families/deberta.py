"""DeBERTa v2 and v3, whose attention also scores queries and keys against their distance."""

import math
from functools import partial

import numpy as np

from galvan_core.bundle.architecture import Dense, DisentangledAttention, TransformerLayer
from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.weights import Weights
from galvan_export.families import bert
from galvan_export.families.family import (
    Family,
    Fields,
    Heads,
    linear_token_heads,
    nonlinearity,
    unsupported_setting,
)
from galvan_export.tasks.task import Config

# Content-to-position scores need the positions' keys, and position-to-content their queries.
_TERMS = {"c2p": ("position_keys", "key"), "p2c": ("position_queries", "query")}


def _terms(config: Config) -> list[str]:
    stated = config.get("pos_att_type") or []
    if isinstance(stated, str):
        stated = [term.strip() for term in stated.lower().split("|")]
    return [term for term in _TERMS if term in stated]


def _is_disentangled(config: Config) -> bool:
    return bool(config.get("relative_attention") and _terms(config))


def _layer(config: Config, index: int) -> TransformerLayer:
    attention = f"encoder.layer.{index}.attention.self"
    names: Fields = {"qkv": tuple(f"{attention}.{part}_proj" for part in ("query", "key", "value"))}
    if _is_disentangled(config):
        names |= {field: f"{attention}.{field}" for field, _ in _TERMS.values()}
    return bert.layer(config, index).model_copy(update=names)


def _fields(config: Config) -> Fields:
    width = config["hidden_size"]
    if config.get("embedding_size", width) != width:
        raise unsupported_setting(config, "embedding_size")
    head_width = config.get("attention_head_size", width // config["num_attention_heads"])
    fields = {
        "head_width": head_width,
        "attention_scale": 1 / math.sqrt(head_width * (1 + len(_terms(config)))),
    }
    if not config["position_biased_input"]:
        fields["position_embeddings"] = None
    if _is_disentangled(config):
        fields["disentangled"] = _disentangled(config)
    if config["conv_kernel_size"] > 0:
        if config["conv_kernel_size"] % 2 == 0:
            raise unsupported_setting(config, "conv_kernel_size")
        fields["convolution"] = Dense(
            linear="encoder.conv.linear",
            nonlinearity=nonlinearity(config, "conv_act"),
            norm="encoder.conv.LayerNorm",
        )
    return fields


def _disentangled(config: Config) -> DisentangledAttention:
    max_distance = config["max_relative_positions"]
    if max_distance < 1:
        max_distance = config["max_position_embeddings"]
    if config["position_buckets"] > 0:
        return DisentangledAttention(span=config["position_buckets"], max_distance=max_distance)
    return DisentangledAttention(span=max_distance, max_distance=None)


def _define_weights(config: Config, weights: Weights) -> None:
    """The positions' keys and queries depend on no input, so they are computed once, here."""
    for index in range(config["num_hidden_layers"]):
        attention = f"encoder.layer.{index}.attention.self"
        for term, (field, part) in _TERMS.items():
            shared = "" if config.get("share_att_key") else "pos_"
            projection = f"{attention}.{shared}{part}_proj"
            project = partial(_project_positions, config, weights, term, projection)
            weights.define(f"{attention}.{field}.weight", project)

    def flat_kernel() -> Floats:
        kernel = weights["encoder.conv.conv.weight"]  # [outputs, inputs, tokens]
        return kernel.transpose(0, 2, 1).reshape(len(kernel), -1)

    weights.define("encoder.conv.linear.weight", flat_kernel)
    weights.define("encoder.conv.linear.bias", lambda: weights["encoder.conv.conv.bias"])


def _project_positions(config: Config, weights: Weights, term: str, projection: str) -> Floats:
    """Return a vector for each head and bucket: [heads, buckets, head width]."""
    heads = config["num_attention_heads"]
    rows = weights["encoder.rel_embeddings.weight"]  # [buckets, width]
    if term not in _terms(config):
        return np.zeros((heads, len(rows), _fields(config)["head_width"]), np.float32)
    if "layer_norm" in config.get("norm_rel_ebd", "").lower():
        rows = rows - rows.mean(axis=1, keepdims=True)
        rows = rows / np.sqrt(rows.var(axis=1, keepdims=True) + config["layer_norm_eps"])
        rows = rows * weights["encoder.LayerNorm.weight"] + weights["encoder.LayerNorm.bias"]
    projected = rows @ weights[f"{projection}.weight"].T + weights[f"{projection}.bias"]
    return projected.reshape(len(rows), heads, -1).transpose(1, 0, 2)


def _heads(config: Config) -> Heads:
    pooler = Dense(linear="pooler.dense", nonlinearity=nonlinearity(config, "pooler_hidden_act"))
    return linear_token_heads() | {"sequence": (pooler, Dense(linear="classifier"))}


FAMILY = Family(
    prefixes=("deberta.",),
    layer=_layer,
    heads=_heads,
    fields=_fields,
    define_weights=_define_weights,
    config_defaults={
        "layer_norm_eps": 1e-7,
        "max_position_embeddings": 512,
        "max_relative_positions": -1,
        "position_buckets": -1,
        "position_biased_input": True,
        "conv_kernel_size": 0,
        "conv_act": "tanh",
        "pooler_hidden_act": "gelu",
    },
    fixed_settings={"conv_groups": 1},
)
