"""Reads sentence-transformers' module list, in its folder formats before and since 5.4."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from galvan_core.bundle.architecture import Dense, HeadStep, Nonlinearity
from galvan_core.bundle.choices import PoolingMode
from galvan_core.bundle.manifest import Pooling
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.source import ModelFiles
from galvan_export.checkpoint.weights import Weights

# These are in the order in which sentence-transformers concatenates the pooled vectors.
_OLD_POOLING_KEYS: dict[str, PoolingMode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_POOLING_KEYS = (
    "pooling_mode",
    "include_prompt",
    "embedding_dimension",
    "word_embedding_dimension",
    *_OLD_POOLING_KEYS,
)
_TRANSFORMER_KEYS = (
    "max_seq_length",
    "do_lower_case",
    "unpad_inputs",
    "transformer_task",
    "modality_config",
    "module_output_name",
)
_DENSE_KEYS = ("in_features", "out_features", "bias", "activation_function", "use_residual")
_DENSE_NONLINEARITIES: dict[str, Nonlinearity] = {
    "Identity": "identity",
    "Tanh": "tanh",
    "ReLU": "relu",
    "GELU": "gelu",
    "SiLU": "silu",
    "Sigmoid": "sigmoid",
}
_APPLIED_TO_POOLED_VECTOR = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
}


@dataclass
class Modules:
    """The encoder's input settings, and the modules that follow it."""

    max_length: int | None = None
    lowercase: bool = False
    pooling: Pooling | None = None
    after_pooling: list[HeadStep] = field(default_factory=list)
    weight_files: dict[str, Path] = field(default_factory=dict)
    """Each Dense module's weights, by the prefix that its layers' names are given."""
    has_unattended_suffix: bool = False

    @property
    def ends_normalized(self) -> bool:
        return self.after_pooling[-1:] == ["normalize"]

    @property
    def head(self) -> tuple[HeadStep, ...]:
        """The steps that a bundle computes. A last normalisation is left to the engine."""
        return tuple(self.after_pooling[:-1] if self.ends_normalized else self.after_pooling)

    def read_weights(self) -> Weights:
        weights = Weights()
        for prefix, path in self.weight_files.items():
            weights.add_file(path, add_prefix=prefix)
        return weights


def read_modules(source: ModelFiles) -> Modules:
    modules = Modules()
    for position, entry in enumerate(source.read("modules.json")):
        package, _, class_name = entry["type"].rpartition(".")
        folder = entry["path"]
        if not package.startswith("sentence_transformers"):
            raise source.unsupported(f"the custom module {entry['type']}")
        if class_name == "Transformer" and position == 0 and not folder:
            _read_transformer(source, modules)
        elif class_name == "Pooling" and position == 1:
            modules.pooling = _read_pooling(source, folder)
        elif class_name == "Dense" and modules.pooling:
            _read_dense(source, folder, modules)
        elif class_name == "Normalize" and modules.pooling:
            _read_settings(source, f"{folder}/config.json", fixed=_APPLIED_TO_POOLED_VECTOR)
            modules.after_pooling.append("normalize")
        else:
            raise source.unsupported(
                f"the module {class_name} at position {position} of modules.json"
            )
    return modules


def _read_settings(
    source: ModelFiles,
    file: str,
    known: tuple[str, ...] = (),
    fixed: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return a module's settings. An unknown one could change the vectors, so it is refused."""
    settings: dict[str, Any] = source.read(file)
    for key, value in settings.items():
        if key not in known and value and value != (fixed or {}).get(key):
            raise source.unsupported(f"{key} = {value!r} in {file}")
    return settings


def _read_transformer(source: ModelFiles, modules: Modules) -> None:
    for file in source.files:
        if not file.startswith("sentence_"):
            continue
        settings = _read_settings(source, file, _TRANSFORMER_KEYS)
        task = settings.get("transformer_task", "feature-extraction")
        if task not in ("feature-extraction", "sequence-classification"):
            raise source.unsupported(f"transformer_task = {task!r} in {file}")
        for modality, call in settings.get("modality_config", {}).items():
            output = call.get("method_output_name")
            if modality != "text" or output not in ("last_hidden_state", "logits"):
                raise source.unsupported(f"the {modality} output {output!r} in {file}")
        modules.max_length = settings.get("max_seq_length")
        modules.lowercase = settings.get("do_lower_case", False)


def _read_pooling(source: ModelFiles, folder: str) -> Pooling:
    file = f"{folder}/config.json"
    if file not in source.files:
        raise ModelError(f"{source.name} has no {file}, which its modules.json names.")
    settings = _read_settings(source, file, _POOLING_KEYS)
    old_modes = [mode for key, mode in _OLD_POOLING_KEYS.items() if settings.get(key)]
    stated = settings.get("pooling_mode") or old_modes
    modes = [stated] if isinstance(stated, str) else stated
    if not modes or not set(modes) <= set(get_args(PoolingMode)):
        raise source.unsupported(f"the pooling {stated!r} in {file}")
    return Pooling(modes=modes, include_prompt=settings.get("include_prompt", True))


def _read_dense(source: ModelFiles, folder: str, modules: Modules) -> None:
    file = f"{folder}/config.json"
    settings = _read_settings(source, file, _DENSE_KEYS, fixed=_APPLIED_TO_POOLED_VECTOR)
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _DENSE_NONLINEARITIES:
        raise source.unsupported(f"the activation {activation} in {folder}")
    if f"{folder}/model.safetensors" not in source.files:
        raise source.unsupported(f"a Dense module with no {folder}/model.safetensors")
    modules.weight_files[f"{folder}/"] = source.folder / folder / "model.safetensors"
    has_projection = f"{folder}/residual.weight" in modules.read_weights()
    dense = Dense(
        linear=f"{folder}/linear",
        nonlinearity=_DENSE_NONLINEARITIES[activation],
        residual=bool(settings.get("use_residual")),
        residual_projection=f"{folder}/residual" if has_projection else None,
    )
    modules.after_pooling.append(dense)
