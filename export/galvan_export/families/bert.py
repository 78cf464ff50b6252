"""BERT."""

from galvan_core.bundle.architecture import Dense, TransformerLayer
from galvan_export.families.family import Family, Heads, linear_token_heads
from galvan_export.tasks.task import Config


def layer(_: Config, index: int) -> TransformerLayer:
    prefix = f"encoder.layer.{index}"
    return TransformerLayer(
        qkv=(
            f"{prefix}.attention.self.query",
            f"{prefix}.attention.self.key",
            f"{prefix}.attention.self.value",
        ),
        attention_output=f"{prefix}.attention.output.dense",
        attention_norm=f"{prefix}.attention.output.LayerNorm",
        up=f"{prefix}.intermediate.dense",
        down=f"{prefix}.output.dense",
        feed_forward_norm=f"{prefix}.output.LayerNorm",
    )


def heads(_: Config) -> Heads:
    sequence = (Dense(linear="pooler.dense", nonlinearity="tanh"), Dense(linear="classifier"))
    return linear_token_heads() | {"sequence": sequence}


FAMILY = Family(prefixes=("bert.",), layer=layer, heads=heads)
