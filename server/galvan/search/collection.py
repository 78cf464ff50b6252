"""One collection: writes go to the store first, then to the index."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from galvan.engine import Embedder
from galvan.search.documents import Document, with_title
from galvan.search.hits import Hit, Passage
from galvan.search.nearest import nearest
from galvan.search.store import Store
from galvan.search.vectors import VectorIndex


class Collection:
    def __init__(self, name: str, store: Store, embedder: Callable[[], Embedder]) -> None:
        self.name, self._store, self._embedder = name, store, embedder
        self._lock = threading.Lock()
        self._index = VectorIndex(store.settings["dimensions"])
        for rows, vectors in store.vectors():
            self._index.add(rows, vectors)

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "documents": len(self._index)} | self._store.settings

    def upsert(self, documents: Sequence[Document]) -> list[str]:
        """Store the documents, all or none, replacing those of the same ids."""
        ids = [_content_id(d) if d.id is None else d.id for d in documents]
        documents = [replace(d, id=id_) for d, id_ in zip(documents, ids, strict=True)]
        vectors = self._embedder().embed([with_title(d.title, d.text) for d in documents]).vectors
        with self._lock:
            added, replaced = self._store.upsert(documents, vectors)
            if added:
                self._index.add(added, vectors)
                self._index.remove(replaced)
        return ids

    def rank_all(self, queries: Sequence[str], *, k: int) -> list[list[str]]:
        """Each query's best ids by exact dense search, unfiltered and in bulk."""
        vectors = self._embedder().embed(queries, input_type="query").vectors
        with self._lock:
            pages = list(self._store.vectors())
            ids = [self._store.document(row).id or "" for rows, _ in pages for row in rows]
        _, places = nearest(vectors, np.concatenate([page for _, page in pages]), k)
        return [[ids[place] for place in row] for row in places]

    def search(self, query: str, *, k: int = 10) -> list[Hit]:
        vector = self._embedder().embed([query], input_type="query").vectors[0]
        with self._lock:
            found = [(self._store.document(r), score) for r, score in self._index.search(vector, k)]
        return [
            Hit(
                id=document.id or "",
                score=score,
                scores={"dense": score},
                title=document.title,
                metadata=document.metadata,
                passages=[
                    Passage(text=document.text, start=0, end=len(document.text), score=score)
                ],
            )
            for document, score in found
        ]


def _content_id(document: Document) -> str:
    contents = orjson.dumps(
        [document.title, document.text, document.metadata], option=orjson.OPT_SORT_KEYS
    )
    return hashlib.sha256(contents).hexdigest()[:32]
