"""What a collection keeps in memory: which rows are live, and the FAISS index over them.

All of it is a cache of the store. Callers hold the collection's lock.
"""

from dataclasses import dataclass

import numpy as np

from galvan.search.columns import Columns
from galvan.search.filters import Filter, Mask
from galvan.search.store import Change, Reader
from galvan.search.vectors import ExactIndex, grown
from galvan_core.support.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class IndexSettings:
    exact_limit: int = 50_000
    """With more passages than this, a collection moves to an approximate index."""
    threads: int = 1
    """FAISS's threads for building an index. A search always takes one."""


class Index:
    def __init__(self, vectors: ExactIndex, reader: Reader) -> None:
        self.vectors = vectors
        rows, documents = reader.owners()
        # Each passage's document, or 0 if the passage is gone.
        self._owners = np.zeros(max(rows.max(initial=0), vectors.last_row) + 1, np.int64)
        self._owners[rows] = documents
        self.live = np.zeros(documents.max(initial=0) + 1, np.bool_)
        """Which document rows are in use."""
        self.live[documents] = True
        self.documents, self.passages = int(np.count_nonzero(self.live)), len(rows)
        self._live_passages: Mask | None = None
        self._columns = Columns()
        catch_up(vectors, reader)

    @property
    def dead(self) -> int:
        return len(self.vectors) - self.passages

    def apply(self, change: Change) -> None:
        """Follow a change that the store has committed."""
        self._owners[change.removed_passages] = 0
        self.live[change.removed_documents] = False
        if change.rows:
            self.vectors.add(np.array(change.rows, np.int64), np.concatenate(change.vectors))
            self._owners = grown(self._owners, change.rows[-1] + 1)
            self._owners[change.rows] = change.owners
            self.live = grown(self.live, max(change.owners) + 1)
            self.live[change.owners] = True
        self._columns.changed(change.with_new_fields)
        self.documents += change.added_documents - len(change.removed_documents)
        self.passages += len(change.rows) - len(change.removed_passages)
        self._live_passages = None

    def allowed(self, parsed: Filter | None, reader: Reader) -> Mask | None:
        """The live document rows that a filter lets through."""
        if parsed is None:
            return None
        return parsed(lambda lookup: self._columns.find(lookup, reader, len(self.live))) & self.live

    def search(self, vector: Floats, k: int, allowed: Mask | None) -> dict[int, float]:
        """The best k of the allowed documents, each by its best passage, best first."""
        passages, most = self._unfiltered(), self.passages
        if allowed is not None:
            passages = allowed.take(self._owners)
            most = int(np.count_nonzero(passages))
        depth, best = -(-k * self.passages // max(self.documents, 1)), dict[int, float]()
        while most:
            depth = min(depth, most)
            rows, scores = self.vectors.search(
                vector, depth, passages, narrowed=allowed is not None
            )
            best = {}
            for document, score in zip(self._owners[rows].tolist(), scores.tolist(), strict=True):
                best.setdefault(document, score)
                if len(best) == k:
                    return best
            if depth == most:
                break
            depth *= 4  # a few documents took most of the places
        return best

    def _unfiltered(self) -> Mask | None:
        if self.dead and self._live_passages is None:
            self._live_passages = self._owners > 0
        return self._live_passages if self.dead else None


def catch_up(vectors: ExactIndex, reader: Reader) -> None:
    """Add the passages that were stored after the index's last."""
    for page in reader.vector_pages(after=vectors.last_row):
        vectors.add(*page)
