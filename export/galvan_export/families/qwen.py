"""Qwen2, which is Llama with optional windows, and Qwen3, which adds query and key norms."""

from dataclasses import replace

from galvan_core.bundle.architecture import TransformerLayer
from galvan_export.families import llama
from galvan_export.families.family import LOCAL, stated_layer_type
from galvan_export.families.rope import rope
from galvan_export.tasks.task import Config


def _qwen2_layer(config: Config, index: int) -> TransformerLayer:
    layer_type = stated_layer_type(config, index)
    is_local = layer_type == LOCAL if layer_type else index >= config["max_window_layers"]
    window = llama.window(config) if is_local and config.get("use_sliding_window") else None
    return TransformerLayer(**llama.layer_names(index), **rope(config), window=window)


def _qwen3_layer(config: Config, index: int) -> TransformerLayer:
    attention = f"layers.{index}.self_attn"
    norms = {"query_norm": f"{attention}.q_norm", "key_norm": f"{attention}.k_norm"}
    return _qwen2_layer(config, index).model_copy(update=norms)


_DEFAULTS = llama.DEFAULTS | {"num_key_value_heads": 32, "max_window_layers": 28}

QWEN2 = replace(llama.FAMILY, layer=_qwen2_layer, config_defaults=_DEFAULTS)
QWEN3 = replace(llama.FAMILY, layer=_qwen3_layer, config_defaults=_DEFAULTS | {"head_dim": 128})
