"""Finds the models that a collection needs, and never lets another stand in."""

import threading
from dataclasses import replace
from typing import Protocol

from galvan import defaults
from galvan.engine import Embedder, Engine, Reranker
from galvan.search.settings import ModelRecord, Settings
from galvan_core.bundle.choices import Precision
from galvan_core.support.errors import ConflictError, InvalidInputError
from galvan_export.options import ExportOptions


class _Named(Protocol):
    name: str
    settings: Settings


class Models:
    """With `load`, a model that the engine lacks is loaded; a server must not, for a request."""

    def __init__(self, engine: Engine, *, load: bool, precision: Precision | None = None) -> None:
        self._engine, self._load = engine, load
        self._options = ExportOptions(precision=precision)
        self._loading = threading.Lock()

    def name(self, record: ModelRecord) -> str:
        """The name that the model is served under, if it is."""
        embedder = self._loaded(record)
        return embedder.name if embedder else record.source

    def named(self, name: str | None) -> Embedder:
        """The embedder of that name, or the first."""
        self._provide(name or (None if self._engine.all(Embedder) else defaults.EMBEDDER))
        return self._engine.embedder(name)

    def reranker(self, wanted: bool | str) -> Reranker:
        name = wanted if isinstance(wanted, str) else None
        self._provide(name or (None if self._engine.all(Reranker) else defaults.RERANKER))
        return self._engine.reranker(name)

    def embedder(self, collection: _Named) -> Embedder:
        """The model whose vectors the collection holds."""
        record = collection.settings.model
        if record is None:
            raise InvalidInputError(f"{collection.name} has no model, so send a vector.")
        if not self._loaded(record):
            self._provide(record.origin, replace(self._options, **record.options))
        if embedder := self._loaded(record):
            return embedder
        twins = [e.name for e in self._engine.all(Embedder) if e.manifest.source == record.source]
        cause = "has other files or settings now" if twins else "is not served"
        raise ConflictError(
            f"{collection.name} holds vectors of {record.source} (space {record.space_id}), which "
            f"{cause}. Serve that model as it was, or move the collection to another with "
            f"`galvan reindex {collection.name} --model MODEL`."
        )

    def _loaded(self, record: ModelRecord) -> Embedder | None:
        embedders = self._engine.all(Embedder)
        return next((e for e in embedders if e.manifest.space_id == record.space_id), None)

    def _provide(self, model: str | None, options: ExportOptions | None = None) -> None:
        if self._load and model:
            with self._loading:
                if model not in self._engine.models:
                    self._engine.load(model, options=options or self._options)
