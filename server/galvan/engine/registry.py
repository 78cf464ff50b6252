"""The served models, by name. Any thread may read the registry while another changes it."""

import threading
from collections.abc import Iterator, Mapping

from galvan.engine.model import Model
from galvan_core.support.errors import ModelError


class ModelRegistry(Mapping[str, Model]):
    def __init__(self) -> None:
        # A change replaces the dict, so that readers need no lock and never see it half changed.
        self._models: dict[str, Model] = {}
        self._lock = threading.Lock()

    def __getitem__(self, name: str) -> Model:
        return self._models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def add(self, model: Model) -> None:
        with self._lock:
            if model.name in self._models:
                raise ModelError(f"Two models are named {model.name!r}.")
            self._models = self._models | {model.name: model}

    def remove(self, name: str) -> None:
        with self._lock:
            self._models = {key: model for key, model in self._models.items() if key != name}
