"""A data folder: its collections, and the lock that gives it one owner."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from galvan.engine import Engine
from galvan.search.collection import Collection
from galvan.search.index import IndexSettings
from galvan.search.models import Models
from galvan.search.settings import Chunking, Settings
from galvan.search.state import State
from galvan.search.store import Store
from galvan_core.bundle.choices import Precision
from galvan_core.support.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    StorageError,
    UnavailableError,
)

_NAME = re.compile(r"[a-z0-9_-]{1,64}")


class Database:
    """With `load_models`, a needed model that the engine lacks is loaded, in `precision`."""

    def __init__(
        self,
        folder: str | Path,
        engine: Engine,
        *,
        index: IndexSettings | None = None,
        load_models: bool = False,
        precision: Precision | None = None,
    ) -> None:
        self.folder, self._index = Path(folder).resolve(), index or IndexSettings()
        self.models = Models(engine, load=load_models, precision=precision)
        self._locks: dict[str, threading.RLock] = {}
        self._closed = False
        self._open: dict[str, Collection] = {}
        self._owner = FileLock(self.folder / "galvan.lock", thread_local=False)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._owner.acquire(blocking=False)
        except Timeout:
            raise ConflictError(
                f"Another process is using the data folder {self.folder}. If it is a server, "
                "reach it with --url; otherwise stop it, or choose another folder with --data."
            ) from None
        except OSError as error:
            raise StorageError(
                f"Cannot use {self.folder} as a data folder ({error.strerror}). See --data."
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        for name, lock in list(self._locks.items()):
            with lock:
                if found := self._open.pop(name, None):
                    found.state.close()
        self._owner.release()

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        """Opening or closing one collection can take long, and must not hold up the others."""
        with self._locks.setdefault(name, threading.RLock()):
            if self._closed:
                raise UnavailableError(f"The data folder {self.folder} has been closed.")
            yield

    def names(self) -> list[str]:
        return collection_names(self.folder)

    def create(
        self,
        name: str,
        *,
        model: str | None = None,
        chunking: Chunking | bool | None = None,
        dimensions: int | None = None,
    ) -> Collection:
        """Make a collection, or return the one of that name if it agrees with what is given.

        With `dimensions`, it has no model and takes only vectors made elsewhere.
        """
        if dimensions is not None and (model or chunking):
            raise InvalidInputError("A collection with dimensions has no model and no chunking.")
        path = collection_path(self.folder, name)
        with self._holding(name):
            if path.exists():
                return self._agreeing(self.collection(name), model, chunking, dimensions)
            if dimensions is None:
                chunking = True if chunking is None else chunking
                Store.create(path, Settings.for_model(self.models.named(model), chunking))
            else:
                Store.create(path, Settings.for_vectors(dimensions))
            return self.collection(name)

    def _agreeing(
        self,
        found: Collection,
        model: str | None,
        chunking: Chunking | bool | None,
        dimensions: int | None,
    ) -> Collection:
        name, settings = found.name, found.settings
        space = settings.model and settings.model.space_id
        if model and self.models.named(model).manifest.space_id != space:
            raise ConflictError(
                f"{name} holds vectors of {found.describe().model or 'no model'}, not of {model}. "
                f"To move it: `galvan reindex {name} --model {model}`."
            )
        if dimensions not in (None, settings.dimensions):
            raise ConflictError(f"{name} exists, with {settings.dimensions} dimensions.")
        if isinstance(chunking, Chunking) and settings.chunking:
            agrees = chunking.resolved(self.models.embedder(found)) == settings.chunking
        else:
            agrees = chunking is None or bool(chunking) == bool(settings.chunking)
        if not agrees:
            raise ConflictError(f"{name} exists, with other chunking. See `galvan reindex --help`.")
        return found

    def collection(self, name: str) -> Collection:
        if found := self._open.get(name):
            return found
        existing_path(self.folder, name)  # before a lock is kept for the name
        with self._holding(name):
            if name not in self._open:
                state = State(Store(existing_path(self.folder, name)), self._index)
                self._open[name] = Collection(name, state, self.models)
            return self._open[name]

    def delete(self, name: str) -> None:
        """Remove a collection and its files, even one that cannot be opened."""
        path = existing_path(self.folder, name)
        with self._holding(name):
            if found := self._open.pop(name, None):
                found.state.close(save=False)
            Store.remove(path)
            if (draft := self._draft_path(name)).exists():
                Store.remove(draft)

    def draft(self, name: str, settings: Settings) -> Collection:
        """A collection that is to take the place of `name`. One left by an earlier run is kept."""
        path = self._draft_path(name)
        path.parent.mkdir(exist_ok=True)
        if path.exists():
            with closing(Store(path)) as earlier:
                fits = earlier.settings.same_vectors(settings)
        if not (path.exists() and fits):
            Store.create(path, settings)
        return Collection(name, State(Store(path), self._index), self.models)

    def swap(self, current: Collection, draft: Collection, finish: Callable[[], None]) -> None:
        """Put a draft in a collection's place. `finish` runs once that has taken its last write."""

        def seal() -> None:
            finish()
            draft.state.close(first=draft.state.store.fold)
            current.state.store.fold()
            del self._open[current.name]  # from here, whoever asks for it waits for the new one

        with self._holding(current.name):
            if self._open.get(current.name) is not current:
                raise NotFoundError(f"{current.name} has been deleted.")
            current.state.close(save=False, first=seal)
            Store.move(draft.state.store.path, current.state.store.path)

    def _draft_path(self, name: str) -> Path:
        return collection_path(self.folder / "drafts", name)


def collection_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.sqlite") if _NAME.fullmatch(path.stem))


def collection_path(folder: Path, name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"A collection's name is 1 to 64 lower-case letters, digits, - and _; not {name!r}."
        )
    return folder / f"{name}.sqlite"


def existing_path(folder: Path, name: str) -> Path:
    path = collection_path(folder, name)
    if not path.exists():
        known = ", ".join(collection_names(folder)) or "none"
        raise NotFoundError(f"No collection is named {name!r} (collections: {known}).")
    return path
