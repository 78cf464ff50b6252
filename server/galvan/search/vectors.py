"""The FAISS index: an append-only cache of the stored vectors. All FAISS calls are here."""

import faiss
import numpy as np

from galvan_export.weights import Floats


class VectorIndex:
    def __init__(self, dimensions: int) -> None:
        self._index = faiss.IndexIDMap(faiss.IndexFlatIP(dimensions))
        self._live = np.zeros(1, np.bool_)

    def __len__(self) -> int:
        return int(self._live.sum())

    def add(self, rows: list[int], vectors: Floats) -> None:
        self._index.add_with_ids(vectors, np.array(rows, np.int64))
        self._live = np.pad(self._live, (0, max(rows) + 1 - len(self._live)))
        self._live[rows] = True

    def remove(self, rows: list[int]) -> None:
        self._live[rows] = False

    def search(self, vector: Floats, k: int) -> list[tuple[int, float]]:
        bits = np.packbits(self._live, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        parameters = faiss.SearchParameters()
        parameters.sel = selector
        faiss.omp_set_num_threads(1)  # it binds only this thread
        scores, rows = self._index.search(vector[None], k, params=parameters)
        return [
            (int(row), float(score))
            for row, score in zip(rows[0], scores[0], strict=True)
            if row >= 0
        ]
