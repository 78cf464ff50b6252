"""Gemma 3's text model: Qwen3 with mostly local attention, and norms on each half's output too.

EmbeddingGemma is this model without the causal mask.
"""

import math
from dataclasses import replace

from galvan_core.bundle.architecture import TransformerLayer
from galvan_export.checkpoint.weights import Weights
from galvan_export.families import llama
from galvan_export.families.family import GLOBAL, LOCAL, Fields, stated_layer_type
from galvan_export.families.rope import rope_from
from galvan_export.tasks.task import Config

_LAYER_NORMS = {
    "attention_norm": "input_layernorm",
    "query_norm": "self_attn.q_norm",
    "key_norm": "self_attn.k_norm",
    "attention_output_norm": "post_attention_layernorm",
    "feed_forward_norm": "pre_feedforward_layernorm",
    "feed_forward_output_norm": "post_feedforward_layernorm",
}


def _layer(config: Config, index: int) -> TransformerLayer:
    usual_type = LOCAL if (index + 1) % config["sliding_window_pattern"] else GLOBAL
    layer_type = stated_layer_type(config, index) or usual_type
    norms = {field: f"layers.{index}.{name}.plus_one" for field, name in _LAYER_NORMS.items()}
    return TransformerLayer(
        **(llama.layer_names(index) | norms),
        **_rope(config, layer_type),
        window=_window(config) if layer_type == LOCAL else None,
    )


def _rope(config: Config, layer_type: str) -> Fields:
    stated = (config.get("rope_parameters") or {}).get(layer_type) or {}
    if layer_type == LOCAL:
        return rope_from(config, {"rope_theta": config["rope_local_base_freq"]} | stated)
    scaling = config.get("rope_scaling") or {}
    return rope_from(config, {"rope_theta": config["rope_theta"]} | stated | scaling)


def _window(config: Config) -> int | None:
    if config.get("use_bidirectional_attention"):
        return int(config["sliding_window"] // 2)
    return llama.window(config)


def _fields(config: Config) -> Fields:
    return llama.fields(config) | {
        "causal": llama.is_causal(config) and not config.get("use_bidirectional_attention"),
        "attention_scale": 1 / math.sqrt(config["query_pre_attn_scalar"]),
    }


def _define_weights(config: Config, weights: Weights) -> None:
    """Gemma scales its embeddings, and stores each norm's weight less one."""

    def add_one(norm: str) -> None:
        weights.define(f"{norm}.plus_one.weight", lambda: weights[f"{norm}.weight"] + 1)

    llama.define_weights(config, weights)
    scale = math.sqrt(config["hidden_size"])
    weights.define("embed_tokens.scaled.weight", lambda: weights["embed_tokens.weight"] * scale)
    add_one("norm")
    for index in range(config["num_hidden_layers"]):
        for name in _LAYER_NORMS.values():
            add_one(f"layers.{index}.{name}")


FAMILY = replace(
    llama.FAMILY,
    layer=_layer,
    fields=_fields,
    define_weights=_define_weights,
    word_embeddings="embed_tokens.scaled",
    final_norm="norm.plus_one",
    config_names={"hidden_act": "hidden_activation", "layer_norm_eps": "rms_norm_eps"},
    config_defaults=llama.DEFAULTS
    | {
        "hidden_act": "gelu_pytorch_tanh",
        "num_key_value_heads": 4,
        "head_dim": 256,
        "query_pre_attn_scalar": 256,
        "sliding_window_pattern": 6,
        "rope_theta": 1_000_000.0,
        "rope_local_base_freq": 10_000.0,
        "pad_token_id": 0,
    },
    fixed_settings={"attn_logit_softcapping": None},
)
