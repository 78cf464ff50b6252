"""Reads sentence-transformers' module list, in its folder formats before and since 5.4."""

from dataclasses import dataclass, field
from typing import Any, get_args

from galvan_core.bundle.choices import PoolingMode
from galvan_core.bundle.manifest import Pooling
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.source import Source
from galvan_export.checkpoint.weights import Weights

# In the order in which sentence-transformers concatenates them.
_OLD_POOLING_KEYS: dict[str, PoolingMode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_DENSE_ACTIVATIONS = {
    "Identity": "identity",
    "Tanh": "tanh",
    "ReLU": "relu",
    "GELU": "gelu",
    "SiLU": "silu",
    "Sigmoid": "sigmoid",
}
_ON_THE_POOLED_VECTOR = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
}


@dataclass(frozen=True)
class Dense:
    name: str
    weights: Weights
    activation: str
    residual: bool


@dataclass(frozen=True)
class Normalize:
    pass


@dataclass
class Modules:
    """What follows the encoder, and the encoder's own input settings."""

    max_length: int | None = None
    lowercase: bool = False
    pooling: Pooling | None = None
    after_pooling: list[Dense | Normalize] = field(default_factory=list)


def read_modules(source: Source) -> Modules:
    modules = Modules()
    for position, entry in enumerate(source.read("modules.json")):
        package, _, kind = entry["type"].rpartition(".")
        folder = entry["path"]
        if not package.startswith("sentence_transformers"):
            raise source.refuse(f"the custom module {entry['type']}")
        if kind == "Transformer" and position == 0 and not folder:
            _read_transformer(source, modules)
        elif kind == "Pooling" and position == 1:
            modules.pooling = _read_pooling(source, folder)
        elif kind == "Dense" and modules.pooling:
            modules.after_pooling.append(_read_dense(source, folder))
        elif kind == "Normalize" and modules.pooling:
            _settings(source, f"{folder}/config.json", fixed=_ON_THE_POOLED_VECTOR)
            modules.after_pooling.append(Normalize())
        else:
            raise source.refuse(f"the module {kind} at position {position} of modules.json")
    return modules


def _settings(
    source: Source, file: str, *known: str, fixed: dict[str, Any] | None = None
) -> dict[str, Any]:
    """A module's settings. An unknown one could change the vectors, so it is refused."""
    settings: dict[str, Any] = source.read(file)
    for key, value in settings.items():
        if key not in known and value and value != (fixed or {}).get(key):
            raise source.refuse(f"{key} = {value!r} in {file}")
    return settings


def _read_transformer(source: Source, modules: Modules) -> None:
    for file in source.files:
        if not file.startswith("sentence_"):
            continue
        settings = _settings(
            source,
            file,
            *("max_seq_length", "do_lower_case", "unpad_inputs"),
            *("transformer_task", "modality_config", "module_output_name"),
        )
        task = settings.get("transformer_task", "feature-extraction")
        if task not in ("feature-extraction", "sequence-classification"):
            raise source.refuse(f"transformer_task = {task!r} in {file}")
        for modality, call in settings.get("modality_config", {}).items():
            output = call.get("method_output_name")
            if modality != "text" or output not in ("last_hidden_state", "logits"):
                raise source.refuse(f"the {modality} output {output!r} in {file}")
        modules.max_length = settings.get("max_seq_length")
        modules.lowercase = settings.get("do_lower_case", False)


def _read_pooling(source: Source, folder: str) -> Pooling:
    file = f"{folder}/config.json"
    if file not in source.files:
        raise ModelError(f"{source.name} has no {file}, which its modules.json names.")
    settings = _settings(
        source,
        file,
        *("pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension"),
        *_OLD_POOLING_KEYS,
    )
    named = settings.get("pooling_mode") or [
        mode for key, mode in _OLD_POOLING_KEYS.items() if settings.get(key)
    ]
    modes = [named] if isinstance(named, str) else named
    if not modes or not set(modes) <= set(get_args(PoolingMode)):
        raise source.refuse(f"the pooling {named!r} in {file}")
    return Pooling(modes=modes, include_prompt=settings.get("include_prompt", True))


def _read_dense(source: Source, folder: str) -> Dense:
    settings = _settings(
        source,
        f"{folder}/config.json",
        *("in_features", "out_features", "bias", "activation_function", "use_residual"),
        fixed=_ON_THE_POOLED_VECTOR,
    )
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _DENSE_ACTIVATIONS:
        raise source.refuse(f"the activation {activation} in {folder}")
    if f"{folder}/model.safetensors" not in source.files:
        raise source.refuse(f"a Dense module with no {folder}/model.safetensors")
    weights = Weights([source.folder / folder / "model.safetensors"])
    residual = settings.get("use_residual", False)
    return Dense(folder, weights, _DENSE_ACTIVATIONS[activation], residual)
