"""Decides a run's objective and settings, from its size or its start and the user's changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from transformers import AutoConfig

from galvan_core.support.errors import InvalidInputError, ModelError
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.source import find_source
from galvan_export.options import ExportOptions
from galvan_training.pretraining.objective import Objective
from galvan_training.pretraining.objectives import OBJECTIVES
from galvan_training.pretraining.settings import SIZES, PretrainSettings
from galvan_training.settings import resolve

_SHAPE = {"tokenizer", "vocabulary", "positions", "layers", "width", "heads", "feed_forward"}
_SHAPE |= {"embedding_width", "query", "init_scale", "head_start"}


@dataclass(frozen=True)
class Recipe:
    name: str
    settings: PretrainSettings
    start: Path | None = None

    @property
    def objective(self) -> type[Objective[Any]]:
        return OBJECTIVES[self.name]

    @classmethod
    def new(cls, name: str, size: str, changes: Mapping[str, Any]) -> Self:
        kind = OBJECTIVES[_one_of(OBJECTIVES, name, "objective")]
        size = _one_of(SIZES, size, "size")
        defaults = SIZES[size] | kind.recipes.get("all", {}) | kind.recipes.get(size, {})
        if isinstance(length := changes.get("length"), int):
            defaults["positions"] = max(length, defaults.get("positions", 512))
        settings = _resolved(kind, defaults, changes)
        if settings.width % settings.heads:
            raise InvalidInputError(
                f"A width of {settings.width} cannot be shared among {settings.heads} heads."
            )
        return cls(name.lower(), settings)

    @classmethod
    def continuing(cls, model: str, name: str | None, changes: Mapping[str, Any]) -> Self:
        source = find_source(model)
        family = source.read("config.json").get("model_type")
        fitting = [name for name, kind in OBJECTIVES.items() if family in kind.families]
        if not fitting:
            raise ModelError(f"No objective can continue {model}, which is of the type {family}.")
        earlier = source.read("run.json")
        name = _one_of(OBJECTIVES, str(name or earlier.get("objective", fitting[0])), "objective")
        if name not in fitting:
            raise InvalidInputError(f"{model} goes on with --objective {' or '.join(fitting)}.")
        if fixed := sorted(_SHAPE.intersection(changes)):
            raise InvalidInputError(f"With --from, {fixed[0]} is the model's own. Leave it out.")
        config: Any = AutoConfig.from_pretrained(source.folder)
        limit = Checkpoint(source, ExportOptions(task="embed", max_length=16)).ceiling
        positions = min(limit, 32_768) if limit else 512
        defaults = {
            "tokenizer": model,
            "positions": positions,
            "layers": config.num_hidden_layers,
            "width": config.hidden_size,
            "heads": config.num_attention_heads,
            "length": min(128, positions),
            "learning_rate": 5e-5 * 768 / config.hidden_size,  # narrow models take larger steps
        } | {"steps": 2000, "batch_size": 16, "warmup": 0.06, "measures": 10}
        if earlier.get("objective") == name:  # it goes on as it was trained, tied as it was
            own = (
                OBJECTIVES[name].Settings.model_fields.keys() - PretrainSettings.model_fields.keys()
            )
            defaults |= {k: v for k, v in earlier["settings"].items() if k in own - {"generator"}}
        return cls(name, _resolved(OBJECTIVES[name], defaults, changes), source.folder)


def _resolved(
    kind: type[Objective[Any]], defaults: dict[str, Any], changes: Mapping[str, Any]
) -> PretrainSettings:
    if "minutes" in changes:  # a time budget takes the place of the size's steps
        defaults = defaults | {"steps": None}
    return resolve(kind.Settings, defaults, changes)


def _one_of(known: Mapping[str, object], name: str, what: str) -> str:
    if name.lower() not in known:
        raise InvalidInputError(f"There is no {what} {name!r}. Choose from {', '.join(known)}.")
    return name.lower()
