"""ModernBERT: pre-norm, RoPE, a gated feed-forward network, and local attention in most layers."""

from galvan_core.bundle.architecture import Dense, TransformerLayer
from galvan_export.families.family import NONLINEARITIES, Family, Heads
from galvan_export.tasks.task import Config

_LOCAL = "sliding_attention"
_GLOBAL = "full_attention"


def _layer(config: Config, index: int) -> TransformerLayer:
    prefix = f"layers.{index}"
    layer_type = _layer_type(config, index)
    return TransformerLayer(
        qkv=(f"{prefix}.attn.Wqkv",),
        attention_output=f"{prefix}.attn.Wo",
        # The first layer's input has just been normalised with the embeddings.
        attention_norm=f"{prefix}.attn_norm" if index else None,
        up=f"{prefix}.mlp.Wi",
        down=f"{prefix}.mlp.Wo",
        feed_forward_norm=f"{prefix}.mlp_norm",
        rope_theta=_rope_theta(config, layer_type),
        window=config["local_attention"] // 2 if layer_type == _LOCAL else None,
    )


def _layer_type(config: Config, index: int) -> str:
    if config.get("layer_types"):
        return str(config["layer_types"][index])
    return _LOCAL if index % config["global_attn_every_n_layers"] else _GLOBAL


def _rope_theta(config: Config, layer_type: str) -> float:
    """transformers 5 saves `rope_parameters`, and earlier versions save two settings."""
    stated = (config.get("rope_parameters") or {}).get(layer_type, {}).get("rope_theta")
    earlier = config["local_rope_theta" if layer_type == _LOCAL else "global_rope_theta"]
    return float(stated or earlier or config["global_rope_theta"])


def _heads(config: Config) -> Heads:
    nonlinearity = NONLINEARITIES[config["classifier_activation"]]
    head = (
        Dense(linear="head.dense", nonlinearity=nonlinearity, norm="head.norm"),
        Dense(linear="classifier"),
    )
    return {"sequence": head, "token": head, "span": head}


FAMILY = Family(
    prefix="model.",
    layer=_layer,
    heads=_heads,
    positions="rotary",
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
)
