"""The served models, by name, over one set of workers."""

import logging
import os
from pathlib import Path
from typing import Self, TypeVar

from galvan.engine.model import Model
from galvan.engine.registry import ModelRegistry
from galvan.engine.settings import EngineSettings
from galvan.engine.tasks.answer import Answerer
from galvan.engine.tasks.classify import Classifier
from galvan.engine.tasks.embed import Embedder
from galvan.engine.tasks.rerank import Reranker
from galvan.engine.tasks.tag import Tagger
from galvan.engine.workers import Workers
from galvan_core.bundle.choices import TaskName
from galvan_core.support.errors import InvalidInputError, ModelError, UnknownModelError
from galvan_export.cache import find_bundle
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")

ModelT = TypeVar("ModelT", bound=Model)
_KINDS: dict[TaskName, type[Model]] = {
    "embed": Embedder,
    "rerank": Reranker,
    "classify": Classifier,
    "tag": Tagger,
    "answer": Answerer,
}


class Engine:
    """Loads models and runs them. Any number of threads may use it; their inputs share batches."""

    def __init__(self, *models: str | Path, settings: EngineSettings | None = None) -> None:
        # The tokenizer's own pool is sized to the host and would compete with the workers.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        self.settings = settings or EngineSettings()
        self.workers = Workers(self.settings)
        self.models = ModelRegistry()
        try:
            for model in models:
                self.load(model)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.workers.close()

    def load(
        self, model: str | Path, *, name: str | None = None, options: ExportOptions | None = None
    ) -> Model:
        """Serve a hub model, a checkpoint folder or a bundle, under `name` or as it is written."""
        name = name or str(model)
        if name in self.models:
            raise ModelError(f"Two models are named {name!r}. Give one another name: NAME=MODEL.")
        bundle = find_bundle(str(model), options, self.workers.device.precisions)
        for notice in bundle.manifest.notices:
            log.warning("%s", notice)
        folder = Path(model).expanduser()
        origin = str(folder.resolve() if folder.is_dir() else model), options or ExportOptions()
        self.models.add(_KINDS[bundle.manifest.task](name, bundle, self.workers, origin))
        return self.models[name]

    def embedder(self, name: str | None = None) -> Embedder:
        return self.find(Embedder, name)

    def reranker(self, name: str | None = None) -> Reranker:
        return self.find(Reranker, name)

    def all(self, kind: type[ModelT]) -> list[ModelT]:
        return [model for model in list(self.models.values()) if isinstance(model, kind)]

    def find(self, kind: type[ModelT], name: str | None = None) -> ModelT:
        """The model of that name or, with no name, the first of that kind."""
        fitting = self.all(kind)
        model = self.models.get(name) if name else next(iter(fitting), None)
        if isinstance(model, kind):
            return model
        served = ", ".join(self.models) or "none"
        if not name:
            raise UnknownModelError(
                f"No {kind.kind} is served (models: {served}). Add one: --model MODEL."
            )
        if model is None:
            raise UnknownModelError(
                f"No model is named {name!r} (models: {served}). To serve one under that name, "
                "start with --model NAME=MODEL."
            )
        cure = f"Use {fitting[0].name!r}." if fitting else "Add one: --model MODEL."
        raise InvalidInputError(f"{name!r} is {_a(type(model))}, and this needs {_a(kind)}. {cure}")


def _a(kind: type[Model]) -> str:
    return f"{'an' if kind.kind[0] in 'aeiou' else 'a'} {kind.kind}"
