"""ModernBERT: pre-norm, RoPE, a gated feed-forward network, and local attention in most layers."""

from galvan_core.bundle.architecture import Dense, TransformerLayer
from galvan_export.families.family import (
    GLOBAL,
    LOCAL,
    Family,
    Fields,
    Heads,
    nonlinearity,
    stated_layer_type,
)
from galvan_export.families.rope import rope_from
from galvan_export.tasks.task import Config


def _layer(config: Config, index: int) -> TransformerLayer:
    prefix = f"layers.{index}"
    usual_type = LOCAL if index % config["global_attn_every_n_layers"] else GLOBAL
    layer_type = stated_layer_type(config, index) or usual_type
    return TransformerLayer(
        qkv=(f"{prefix}.attn.Wqkv",),
        attention_output=f"{prefix}.attn.Wo",
        # The first layer's input has just been normalised with the embeddings.
        attention_norm=f"{prefix}.attn_norm" if index else None,
        up=f"{prefix}.mlp.Wi",
        down=f"{prefix}.mlp.Wo",
        feed_forward_norm=f"{prefix}.mlp_norm",
        window=config["local_attention"] // 2 if layer_type == LOCAL else None,
        **_rope(config, layer_type),
    )


def _rope(config: Config, layer_type: str) -> Fields:
    """transformers 5 saves `rope_parameters`, and earlier versions save three settings."""
    theta = config["local_rope_theta" if layer_type == LOCAL else "global_rope_theta"]
    earlier = {"rope_theta": theta or config["global_rope_theta"]}
    stated = (config.get("rope_parameters") or {}).get(layer_type) or {}
    return rope_from(config, earlier | stated | (config.get("rope_scaling") or {}))


def _heads(config: Config) -> Heads:
    activation = nonlinearity(config, "classifier_activation")
    head = (
        Dense(linear="head.dense", nonlinearity=activation, norm="head.norm"),
        Dense(linear="classifier"),
    )
    return {"sequence": head, "token": head, "span": head}


FAMILY = Family(
    prefixes=("model.",),
    layer=_layer,
    heads=_heads,
    positions="relative",
    pre_norm=True,
    gated=True,
    word_embeddings="embeddings.tok_embeddings",
    embedding_norm="embeddings.norm",
    final_norm="final_norm",
    config_names={"hidden_act": "hidden_activation", "layer_norm_eps": "norm_eps"},
    config_defaults={
        "layer_norm_eps": 1e-5,
        "classifier_activation": "gelu",
        "local_attention": 128,
        "global_attn_every_n_layers": 3,
        "global_rope_theta": 160_000.0,
        "local_rope_theta": 10_000.0,
    },
    # mmBERT and Ettin state a position_embedding_type, but transformers does not read it.
    fixed_settings={},
)
