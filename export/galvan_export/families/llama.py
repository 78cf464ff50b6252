"""Llama and Mistral: causal decoders with RMS norms, RoPE and grouped queries."""

from dataclasses import replace

from galvan_core.bundle.architecture import Dense, TransformerLayer
from galvan_export.checkpoint.weights import Weights
from galvan_export.families.family import Family, Fields, Heads, join_layers
from galvan_export.families.rope import head_width, rope
from galvan_export.tasks.task import Config


def layer_names(index: int) -> Fields:
    prefix = f"layers.{index}"
    return {
        "qkv": tuple(f"{prefix}.self_attn.{part}_proj" for part in "qkv"),
        "attention_output": f"{prefix}.self_attn.o_proj",
        "attention_norm": f"{prefix}.input_layernorm",
        "up": f"{prefix}.mlp.gate_up_proj",
        "down": f"{prefix}.mlp.down_proj",
        "feed_forward_norm": f"{prefix}.post_attention_layernorm",
    }


def is_causal(config: Config) -> bool:
    """Some embedders are decoders that were trained further without their causal mask."""
    return config.get("is_causal") is not False


def window(config: Config) -> int | None:
    """Return how far a sliding window reaches. A causal window's size counts the query itself."""
    size: int | None = config["sliding_window"]
    if size is None:
        return None
    return size - 1 if is_causal(config) else size


def fields(config: Config) -> Fields:
    return {
        "rms_norm": True,
        "causal": is_causal(config),
        "key_value_heads": config.get("num_key_value_heads"),
        "head_width": head_width(config),
    }


def define_weights(config: Config, weights: Weights) -> None:
    for index in range(config["num_hidden_layers"]):
        mlp = f"layers.{index}.mlp"
        join_layers(weights, f"{mlp}.gate_up_proj", f"{mlp}.gate_proj", f"{mlp}.up_proj")


def _layer(config: Config, index: int) -> TransformerLayer:
    return TransformerLayer(**layer_names(index), **rope(config))


def _mistral_layer(config: Config, index: int) -> TransformerLayer:
    return TransformerLayer(**layer_names(index), **rope(config), window=window(config))


def _heads(_: Config) -> Heads:
    score = (Dense(linear="score"),)
    return {"sequence": score, "token": score, "span": (Dense(linear="qa_outputs"),)}


DEFAULTS = {
    "hidden_act": "silu",
    "layer_norm_eps": 1e-6,
    "rope_theta": 10_000.0,
    "sliding_window": 4096,
    "classifier_pooling": "lasttoken",
}

FAMILY = Family(
    prefixes=("model.", "transformer."),
    layer=_layer,
    heads=_heads,
    fields=fields,
    define_weights=define_weights,
    positions="relative",
    pre_norm=True,
    gated=True,
    word_embeddings="embed_tokens",
    embedding_norm=None,
    final_norm="norm",
    config_names={"layer_norm_eps": "rms_norm_eps"},
    config_defaults=DEFAULTS,
    fixed_settings={},
)

MISTRAL = replace(
    FAMILY, layer=_mistral_layer, config_defaults=DEFAULTS | {"num_key_value_heads": 8}
)
