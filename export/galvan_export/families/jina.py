"""Jina's version 2, which is BERT with ALiBi and a gated feed-forward network."""

from galvan_core.bundle.architecture import TransformerLayer
from galvan_export.families import bert
from galvan_export.families.family import Family, Fields, unsupported_setting
from galvan_export.tasks.task import Config

_NONLINEARITIES = {"geglu": "gelu", "reglu": "relu"}


def _layer(config: Config, index: int) -> TransformerLayer:
    mlp = f"encoder.layer.{index}.mlp"
    names = {
        "up": f"{mlp}.gated_layers",
        "down": f"{mlp}.wo",
        "feed_forward_norm": f"{mlp}.layernorm",
    }
    return bert.layer(config, index).model_copy(update=names)


def _fields(config: Config) -> Fields:
    if config.get("feed_forward_type") not in _NONLINEARITIES:
        raise unsupported_setting(config, "feed_forward_type")
    return {"alibi": True, "nonlinearity": _NONLINEARITIES[config["feed_forward_type"]]}


FAMILY = Family(
    prefixes=("bert.",),
    layer=_layer,
    heads=bert.heads,
    fields=_fields,
    positions="relative",
    gated=True,
    fixed_settings=bert.FAMILY.fixed_settings | {"position_embedding_type": "alibi"},
)
