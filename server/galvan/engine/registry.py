"""The served models, by name. Any thread may read the registry while another changes it."""

import threading
from collections.abc import Iterator, Mapping, ValuesView
from contextlib import contextmanager
from typing import TYPE_CHECKING

from galvan_core.support.errors import ModelError, UnavailableError

if TYPE_CHECKING:
    from galvan.engine.model import Model


class ModelRegistry(Mapping[str, "Model"]):
    def __init__(self) -> None:
        # A change replaces this dict, so that readers need no lock and never see it half changed.
        self._models: dict[str, Model] = {}
        self._lease_counts: dict[Model, int] = {}
        self._changed = threading.Condition()

    def __getitem__(self, name: str) -> "Model":
        return self._models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def values(self) -> ValuesView["Model"]:
        return self._models.values()

    def check_unused(self, name: str) -> None:
        if name in self._models:
            raise ModelError(f"Two models are named {name!r}. Give one another name: NAME=MODEL.")

    def add(self, model: "Model") -> None:
        with self._changed:
            self.check_unused(model.name)
            self._lease_counts[model] = 0
            self._models = self._models | {model.name: model}

    def remove(self, name: str) -> None:
        """Stop serving a model, wait until its leases have ended, and close it."""
        with self._changed:
            model = self._models[name]
            self._models = {key: other for key, other in self._models.items() if key != name}
            self._changed.wait_for(lambda: self._lease_counts[model] == 0)
            del self._lease_counts[model]
        model.close()

    @contextmanager
    def lease(self, model: "Model") -> Iterator[None]:
        """Keep a model open until the block ends, even if it is removed meanwhile."""
        with self._changed:
            if model not in self._lease_counts:
                raise UnavailableError(f"{model.name} is no longer served.")
            self._lease_counts[model] += 1
        try:
            yield
        finally:
            with self._changed:
                self._lease_counts[model] -= 1
                self._changed.notify_all()
