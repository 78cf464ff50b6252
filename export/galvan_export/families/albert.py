"""ALBERT, in which the layers of a group share their weights."""

from galvan_core.bundle.architecture import Dense, TransformerLayer
from galvan_export.families.family import Family, Heads, linear_token_heads
from galvan_export.tasks.task import Config


def _layer(config: Config, index: int) -> TransformerLayer:
    group = index * config.get("num_hidden_groups", 1) // config["num_hidden_layers"]
    prefix = f"encoder.albert_layer_groups.{group}.albert_layers.0"
    return TransformerLayer(
        qkv=(f"{prefix}.attention.query", f"{prefix}.attention.key", f"{prefix}.attention.value"),
        attention_output=f"{prefix}.attention.dense",
        attention_norm=f"{prefix}.attention.LayerNorm",
        up=f"{prefix}.ffn",
        down=f"{prefix}.ffn_output",
        feed_forward_norm=f"{prefix}.full_layer_layer_norm",
    )


def _heads(_: Config) -> Heads:
    sequence = (Dense(linear="pooler", nonlinearity="tanh"), Dense(linear="classifier"))
    return linear_token_heads() | {"sequence": sequence}


FAMILY = Family(
    prefixes=("albert.",),
    layer=_layer,
    heads=_heads,
    embedding_projection="encoder.embedding_hidden_mapping_in",
    config_defaults={"hidden_act": "gelu_new"},
)
