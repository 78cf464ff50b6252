"""Reads a SPLADE model: a masked language model whose logits are pooled by their maximum."""

from typing import NamedTuple

from galvan_core.bundle.architecture import Dense
from galvan_core.bundle.manifest import Sparse
from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.module_files import Modules, output_embedding, read_settings
from galvan_export.checkpoint.source import ModelFiles
from galvan_export.checkpoint.weights import Weights
from galvan_export.families.family import NONLINEARITIES

_POOLING_KEYS = (
    "activation_function",
    "embedding_dimension",
    "word_embedding_dimension",
    "chunk_size",
)
_DECODER = "vocabulary"


class _HeadNames(NamedTuple):
    dense: str
    norm: str
    decoder: str
    activation_setting: str = ""
    """The setting of the config that names the activation. With none, it is GELU."""


_ROBERTA = _HeadNames("lm_head.dense", "lm_head.layer_norm", "lm_head.decoder")
_MASKED_LM_HEADS = {
    "bert": _HeadNames(
        "cls.predictions.transform.dense",
        "cls.predictions.transform.LayerNorm",
        "cls.predictions.decoder",
        "hidden_act",
    ),
    "albert": _HeadNames(
        "predictions.dense", "predictions.LayerNorm", "predictions.decoder", "hidden_act"
    ),
    "distilbert": _HeadNames(
        "vocab_transform", "vocab_layer_norm", "vocab_projector", "activation"
    ),
    "electra": _HeadNames(
        "generator_predictions.dense", "generator_predictions.LayerNorm", "generator_lm_head"
    ),
    "modernbert": _HeadNames("head.dense", "head.norm", "decoder", "classifier_activation"),
    "mpnet": _ROBERTA,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


def read_splade(source: ModelFiles, folder: str | None, modules: Modules) -> None:
    """`folder` is the SpladePooling module's. A raw checkpoint has none."""
    settings = {}
    if folder is not None:
        file = f"{folder}/config.json"
        settings = read_settings(source, file, _POOLING_KEYS, {"pooling_strategy": "max"})
    modules.task = "sparse"
    modules.sparse = Sparse(
        activation=settings.get("activation_function", "relu"),
        max_terms=source.read("config_sentence_transformers.json").get("max_active_dims"),
    )

    config = source.read("config.json")
    names = _MASKED_LM_HEADS.get(config.get("model_type"))
    if names is None:
        raise source.unsupported(f"SPLADE on the architecture {config.get('model_type')!r}")
    activation = config.get(names.activation_setting, "gelu")
    if activation not in NONLINEARITIES:
        raise source.unsupported(f"{names.activation_setting} = {activation!r}")
    modules.steps = [
        Dense(linear=names.dense, nonlinearity=NONLINEARITIES[activation], norm=names.norm),
        Dense(linear=_DECODER),
    ]

    def bias(weights: Weights) -> Floats:
        # A tied bias is stored only on the head that holds the decoder.
        on_head = f"{names.decoder.rpartition('.')[0]}.bias"
        is_tied = f"{names.decoder}.bias" not in weights and on_head in weights
        return weights[on_head if is_tied else f"{names.decoder}.bias"]

    computed = modules.computed_weights
    computed[f"{_DECODER}.weight"] = lambda weights: output_embedding(weights, names.decoder)
    if config.get("decoder_bias", True):
        computed[f"{_DECODER}.bias"] = bias
