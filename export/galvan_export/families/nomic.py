"""Nomic's BERT, which has RoPE and a gated feed-forward network."""

from galvan_core.bundle.architecture import TransformerLayer
from galvan_export.checkpoint.weights import Weights
from galvan_export.families import bert
from galvan_export.families.family import Family, Fields, UnsupportedError, join_layers
from galvan_export.families.rope import head_width, rope
from galvan_export.tasks.task import Config


def _layer(config: Config, index: int) -> TransformerLayer:
    prefix = f"encoder.layers.{index}"
    return TransformerLayer(
        qkv=(f"{prefix}.attn.Wqkv",),
        attention_output=f"{prefix}.attn.out_proj",
        attention_norm=f"{prefix}.norm1",
        up=f"{prefix}.mlp.fc1",
        down=f"{prefix}.mlp.fc2",
        feed_forward_norm=f"{prefix}.norm2",
        **rope(config),
    )


def _fields(config: Config) -> Fields:
    # Past this length, Nomic's own code gives each batch its own frequencies.
    trained_length = config["max_trained_positions"]
    if config.get("rotary_scaling_factor") and config["length_limit"] > trained_length:
        raise UnsupportedError(
            f"rotary_scaling_factor, for texts past {trained_length} tokens "
            f"(give --max-length {trained_length})"
        )
    return {"head_width": head_width(config)}


def _define_weights(config: Config, weights: Weights) -> None:
    for index in range(config["num_hidden_layers"]):
        mlp = f"encoder.layers.{index}.mlp"
        join_layers(weights, f"{mlp}.fc1", f"{mlp}.fc12", f"{mlp}.fc11")


FAMILY = Family(
    prefixes=("bert.", "nomic_bert."),
    layer=_layer,
    heads=bert.heads,
    fields=_fields,
    define_weights=_define_weights,
    positions="relative",
    gated=True,
    embedding_norm="emb_ln",
    # The models as first published use GPT-2's names.
    config_names={
        "hidden_size": "n_embd",
        "num_hidden_layers": "n_layer",
        "num_attention_heads": "n_head",
        "layer_norm_eps": "layer_norm_epsilon",
        "rope_theta": "rotary_emb_base",
    },
    config_defaults={"hidden_act": "silu", "rope_theta": 1000.0, "max_trained_positions": 2048},
    fixed_settings={
        "moe_every_n_layers": 0,
        "activation_function": "swiglu",
        "causal": False,
        "prenorm": False,
        "parallel_block": False,
        "use_rms_norm": False,
        "rotary_emb_fraction": 1,
        "rotary_emb_interleaved": False,
        "rotary_emb_scale_base": None,
    },
)
