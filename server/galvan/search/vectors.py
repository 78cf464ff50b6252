"""FAISS indexes of passage vectors, by passage row. All FAISS calls are here.

An index only grows. Rows that are deleted or filtered out are left out of a search by a selector.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned
from numpy.typing import NDArray

from galvan.search.filters import Mask
from galvan_core.support.arrays import Floats

Rows = NDArray[np.int64]
Page = tuple[Rows, Floats]

TRAINING_ROWS_A_LIST = 40
_TARGET_RECALL = 0.99  # of documents' neighbours; real queries lie further out, and find fewer
_SCANNED_A_RESULT = 30
_GPU_MOST = 2048  # FAISS's limit on k
_INNER = faiss.METRIC_INNER_PRODUCT
_HALF = faiss.ScalarQuantizer.QT_fp16


def use_threads(count: int) -> None:
    """This binds only the calling thread."""
    faiss.omp_set_num_threads(count)


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    """The array, or a copy with zeros added and room to spare, of at least this size."""
    return array if size <= len(array) else np.pad(array, (0, size + size // 8 - len(array)))


class ExactIndex:
    kind = "exact"

    def __init__(self, dimensions: int, *, half: bool = False) -> None:
        flat = (
            faiss.IndexScalarQuantizer(dimensions, _HALF, _INNER)
            if half
            else faiss.IndexFlatIP(dimensions)
        )
        self._index: Any = faiss.IndexIDMap(flat)
        self.last_row = 0

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, rows: Rows, vectors: Floats) -> None:
        self._index.add_with_ids(vectors, rows)
        self.last_row = int(rows[-1])

    def search(self, vector: Floats, k: int, allowed: Mask | None, *, narrowed: bool) -> Page:
        """The best k of the allowed rows, or all of them if there are fewer, with their scores."""
        return self._search(vector, k, allowed, faiss.SearchParameters())

    def _search(self, vector: Floats, k: int, allowed: Mask | None, parameters: Any) -> Page:
        if allowed is not None:
            bits = np.packbits(allowed, bitorder="little")
            # FAISS holds only pointers, so both objects are kept in variables until it is done.
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            parameters.sel = selector
        use_threads(1)
        (scores,), (rows,) = self._index.search(vector[None], k, params=parameters)
        return rows[rows >= 0], scores[rows >= 0]


class ApproximateIndex(ExactIndex):
    """Half-precision vectors in lists, by nearest centre. A search scans the nearest lists."""

    kind = "approximate"

    def __init__(self, index: Any, last_row: int = 0) -> None:
        self._index, self.last_row = index, last_row
        self._lists = np.zeros(last_row + 1, np.int32)  # each row's list
        for number in range(index.nlist):
            if size := index.invlists.list_size(number):
                self._lists[faiss.rev_swig_ptr(index.invlists.get_ids(number), size)] = number

    @staticmethod
    def lists_for(rows: int) -> int:
        return max(1, int(2 * rows**0.5))

    @classmethod
    def build(cls, sample: Floats, lists: int, pages: Iterable[Page]) -> Self:
        """Train on the sample, add the pages, and measure how many lists a search must scan."""
        width, queries = sample.shape[1], sample[:: -(-len(sample) // 400)]
        index = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatIP(width), width, lists, _HALF, _INNER, False
        )
        index.cp.niter, index.cp.spherical, index.cp.min_points_per_centroid = 10, True, 1
        index.train(sample)
        built, neighbours = cls(index), faiss.ResultHeap(len(queries), 11, keep_max=True)
        for rows, vectors in pages:
            built.add(rows, vectors)
            scores, places = faiss.knn(queries, vectors, min(11, len(rows)), metric=_INNER)
            neighbours.add_result(scores, rows[places])
        neighbours.finalize()
        ranks = np.argsort(built._lists_by_nearness(queries), axis=1)  # [queries, lists]
        # Each query's first neighbour is itself.
        needed = np.take_along_axis(ranks, built._lists[neighbours.I[:, 1:]], axis=1) + 1
        index.nprobe = min(lists, max(8, int(np.quantile(needed, _TARGET_RECALL)) + 1))
        return built

    @classmethod
    def read(cls, path: Path, last_row: int) -> Self:
        return cls(faiss.read_index(str(path)), last_row)

    def write(self, path: Path) -> None:
        with path.open("wb") as file:  # through Python, so that a full disk raises OSError
            writer = faiss.PyCallbackIOWriter(file.write)  # type: ignore[attr-defined]
            faiss.write_index(self._index, writer)

    def add(self, rows: Rows, vectors: Floats) -> None:
        lists = self._index.quantizer.assign(vectors, 1).ravel()
        add_preassigned(self._index, vectors, lists, rows)  # type: ignore[no-untyped-call]
        self.last_row = int(rows[-1])
        self._lists = grown(self._lists, self.last_row + 1)
        self._lists[rows] = lists

    def search(self, vector: Floats, k: int, allowed: Mask | None, *, narrowed: bool) -> Page:
        """Scans lists until it has met as many allowed rows as an unfiltered search meets.

        So a narrow filter is scored in full, wherever its rows lie.
        """
        lists, parameters = self._index.nlist, faiss.SearchParametersIVF()
        usual = len(self) / lists
        wanted = max(self._index.nprobe * usual, k * _SCANNED_A_RESULT)
        probes = round(wanted / usual)
        if narrowed and allowed is not None:
            counts = np.bincount(self._lists[np.flatnonzero(allowed)], minlength=lists)
            met = np.cumsum(counts[self._lists_by_nearness(vector[None])[0]])
            probes = max(probes, int(np.searchsorted(met, min(wanted, met[-1]))) + 1)
        parameters.nprobe = min(probes, lists)
        found = self._search(vector, k, allowed, parameters)
        if len(found[0]) < k and not narrowed:  # the nearest lists were small, or mostly deleted
            parameters = faiss.SearchParametersIVF()
            parameters.nprobe = lists
            return self._search(vector, k, allowed, parameters)
        return found

    def _lists_by_nearness(self, vectors: Floats) -> Rows:
        return np.asarray(self._index.quantizer.search(vectors, self._index.nlist)[1])


def nearest(queries: Floats, vectors: Floats, k: int) -> Rows:
    """The places in `vectors` of each query's k best, exactly, and on a GPU if FAISS has one.

    It takes no filter, because GPU indexes can accept one and ignore it.
    """
    k = min(k, len(vectors))
    if faiss.get_num_gpus() and k <= _GPU_MOST:
        # Resources of its own, since they are not safe to share between threads.
        return faiss.knn_gpu(faiss.StandardGpuResources(), queries, vectors, k, metric=_INNER)[1]
    return faiss.knn(queries, vectors, k, metric=_INNER)[1]
