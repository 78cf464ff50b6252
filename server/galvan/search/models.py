"""Finds the models that collections need, and never lets another model stand in."""

import threading
from dataclasses import replace

from galvan import defaults
from galvan.engine import Embedder, Engine, Reranker
from galvan.search.settings import ModelRecord
from galvan.search.stores.protocols import Store
from galvan_core.bundle.choices import Precision
from galvan_core.support.errors import ConflictError, InvalidInputError
from galvan_export.options import ExportOptions


class ModelFinder:
    """With `load`, a model that the engine lacks is loaded. A server never loads for a request."""

    def __init__(self, engine: Engine, *, load: bool, precision: Precision | None = None) -> None:
        self._engine = engine
        self._may_load = load
        self._options = ExportOptions(precision=precision)
        self._load_lock = threading.Lock()

    def served_name(self, record: ModelRecord) -> str:
        """Return the name that the model is served under, or its source if it is not served."""
        embedder = self._served(record)
        return embedder.name if embedder else record.source

    def embedder(self, name: str | None) -> Embedder:
        """Return the embedder of that name, or the first one."""
        if name or not self._engine.all(Embedder):
            self._load(name or defaults.EMBEDDER, self._options)
        return self._engine.embedder(name)

    def reranker(self, name: str | None) -> Reranker:
        """Return the reranker of that name, or the first one."""
        if name or not self._engine.all(Reranker):
            self._load(name or defaults.RERANKER, self._options)
        return self._engine.reranker(name)

    def embedder_of(self, store: Store) -> Embedder:
        """Return the model whose vectors the collection holds."""
        record = store.settings.model
        if record is None:
            raise InvalidInputError(f"{store.name} has no model, so send a vector.")
        embedder = self._served(record)
        if embedder is None:
            self._load(record.origin, replace(self._options, **record.options))
            embedder = self._served(record)
        if embedder:
            return embedder

        sources = [served.manifest.source for served in self._engine.all(Embedder)]
        cause = "has other files or settings now" if record.source in sources else "is not served"
        raise ConflictError(
            f"{store.name} holds vectors of {record.source} (space {record.space_id}), which "
            f"{cause}. Serve that model as it was, or change to another with "
            f"`galvan reindex {store.name} --model MODEL`."
        )

    def _served(self, record: ModelRecord) -> Embedder | None:
        for embedder in self._engine.all(Embedder):
            if embedder.manifest.space_id == record.space_id:
                return embedder
        return None

    def _load(self, model: str, options: ExportOptions) -> None:
        if self._may_load:
            with self._load_lock:
                if model not in self._engine.models:
                    self._engine.load(model, options=options)
