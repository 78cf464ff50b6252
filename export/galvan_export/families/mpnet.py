"""MPNet, which is RoBERTa with a learned attention bias for the distance between two tokens."""

from dataclasses import replace

from galvan_core.bundle.architecture import TransformerLayer
from galvan_export.families import roberta
from galvan_export.tasks.task import Config


def _layer(_: Config, index: int) -> TransformerLayer:
    prefix = f"encoder.layer.{index}"
    return TransformerLayer(
        qkv=(
            f"{prefix}.attention.attn.q",
            f"{prefix}.attention.attn.k",
            f"{prefix}.attention.attn.v",
        ),
        attention_output=f"{prefix}.attention.attn.o",
        attention_norm=f"{prefix}.attention.LayerNorm",
        up=f"{prefix}.intermediate.dense",
        down=f"{prefix}.output.dense",
        feed_forward_norm=f"{prefix}.output.LayerNorm",
    )


FAMILY = replace(
    roberta.FAMILY,
    prefixes=("mpnet.",),
    layer=_layer,
    relative_bias="encoder.relative_attention_bias",
)
