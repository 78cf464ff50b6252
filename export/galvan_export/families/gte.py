"""GTE since version 1.5, which is BERT with RoPE and a gated feed-forward network."""

from functools import partial

import numpy as np

from galvan_core.bundle.architecture import TransformerLayer
from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.weights import Weights
from galvan_export.families import bert
from galvan_export.families.family import Family
from galvan_export.families.rope import rope
from galvan_export.tasks.task import Config


def _layer(config: Config, index: int) -> TransformerLayer:
    prefix = f"encoder.layer.{index}"
    return TransformerLayer(
        qkv=(f"{prefix}.attention.qkv_proj",),
        attention_output=f"{prefix}.attention.o_proj",
        attention_norm=f"{prefix}.attn_ln",
        up=f"{prefix}.mlp.gate_up_proj",
        down=f"{prefix}.mlp.down_proj",
        feed_forward_norm=f"{prefix}.mlp_ln",
        **rope(config),
    )


def _define_weights(config: Config, weights: Weights) -> None:
    """GTE activates the second half of its projection, and an `Architecture` the first."""

    def swap_halves(name: str) -> Floats:
        return np.concatenate(np.split(weights[name], 2)[::-1])

    for index in range(config["num_hidden_layers"]):
        mlp = f"encoder.layer.{index}.mlp"
        swapped = partial(swap_halves, f"{mlp}.up_gate_proj.weight")
        weights.define(f"{mlp}.gate_up_proj.weight", swapped)


def _family(default_theta: float) -> Family:
    return Family(
        prefixes=("new.", "gte."),
        layer=_layer,
        heads=bert.heads,
        define_weights=_define_weights,
        positions="relative",
        gated=True,
        config_defaults={"rope_theta": default_theta},
        fixed_settings={
            "position_embedding_type": "rope",
            "layer_norm_type": "layer_norm",
            "pack_qkv": True,
            "logn_attention_scale": False,
        },
    )


FAMILY = _family(default_theta=160_000.0)
AS_FIRST_PUBLISHED = _family(default_theta=10_000.0)
