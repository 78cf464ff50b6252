"""A data folder: its collections, and the lock that gives it one owner."""

import re
import threading
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from galvan.engine import Embedder, Engine
from galvan.errors import ConflictError, InvalidInputError, NotFoundError
from galvan.search.collection import Collection
from galvan.search.store import Store

_NAME = re.compile(r"[a-z0-9_-]{1,64}")


class Database:
    def __init__(self, folder: str | Path, engine: Engine) -> None:
        self.folder, self._engine = Path(folder), engine
        self.folder.mkdir(parents=True, exist_ok=True)
        self._owner = FileLock(self.folder / "galvan.lock", thread_local=False)
        try:
            self._owner.acquire(blocking=False)
        except Timeout:
            raise ConflictError(
                f"Another process is using the data folder {self.folder}. If it is a server, "
                "reach it with --url; otherwise stop it, or choose another folder with --data."
            ) from None
        self._lock = threading.Lock()
        self._open: dict[str, Collection] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for collection in self._open.values():
            collection.close()
        self._owner.release()

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.sqlite"))

    def create(self, name: str, *, model: str | None = None) -> Collection:
        """Make a collection, or return the one of that name."""
        with self._lock:
            if not self._path(name).exists():
                embedder = self._engine.embedder(model)
                settings = {
                    "model": embedder.manifest.source,
                    "space_id": embedder.manifest.space_id,
                    "dimensions": embedder.dimensions,
                    "chunking": False,
                }
                Store(self._path(name), settings).close()
        return self.collection(name)

    def collection(self, name: str) -> Collection:
        with self._lock:
            if name not in self._open:
                if not self._path(name).exists():
                    known = ", ".join(self.names()) or "none"
                    raise NotFoundError(f"No collection is named {name!r} (collections: {known}).")
                store = Store(self._path(name))
                self._open[name] = Collection(name, store, lambda: self._embedder(store))
            return self._open[name]

    def _path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise InvalidInputError(
                f"A collection's name is 1 to 64 lower-case letters, digits, - and _; not {name!r}."
            )
        return self.folder / f"{name}.sqlite"

    def _embedder(self, store: Store) -> Embedder:
        for embedder in self._engine.all(Embedder):
            if embedder.manifest.space_id == store.settings["space_id"]:
                return embedder
        raise ConflictError(
            f"This collection was embedded with {store.settings['model']}, which is not loaded. "
            "Serve it with --model."
        )
