"""DistilBERT, which is BERT under other names."""

from galvan_core.bundle.architecture import Dense, TransformerLayer
from galvan_export.families.family import Family, Heads, linear_token_heads
from galvan_export.tasks.task import Config


def _layer(_: Config, index: int) -> TransformerLayer:
    prefix = f"transformer.layer.{index}"
    return TransformerLayer(
        qkv=(f"{prefix}.attention.q_lin", f"{prefix}.attention.k_lin", f"{prefix}.attention.v_lin"),
        attention_output=f"{prefix}.attention.out_lin",
        attention_norm=f"{prefix}.sa_layer_norm",
        up=f"{prefix}.ffn.lin1",
        down=f"{prefix}.ffn.lin2",
        feed_forward_norm=f"{prefix}.output_layer_norm",
    )


def _heads(_: Config) -> Heads:
    sequence = (Dense(linear="pre_classifier", nonlinearity="relu"), Dense(linear="classifier"))
    return linear_token_heads() | {"sequence": sequence}


FAMILY = Family(
    prefixes=("distilbert.",),
    layer=_layer,
    heads=_heads,
    config_names={
        "hidden_size": "dim",
        "hidden_act": "activation",
        "num_hidden_layers": "n_layers",
        "num_attention_heads": "n_heads",
    },
)
