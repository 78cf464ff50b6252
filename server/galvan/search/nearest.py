"""Exact neighbours for many queries at once, on a GPU where FAISS has one."""

import faiss
import numpy as np
from numpy.typing import NDArray

from galvan_export.weights import Floats

_GPU_MOST = 2048  # FAISS's limit on k


def nearest(queries: Floats, vectors: Floats, k: int) -> tuple[Floats, NDArray[np.int64]]:
    """Each query's k largest inner products, and their rows in `vectors`.

    It takes no filter, because GPU indexes can accept one and ignore it.
    """
    k = min(k, len(vectors))
    metric = faiss.METRIC_INNER_PRODUCT
    if faiss.get_num_gpus() and k <= _GPU_MOST:
        # Resources of its own, since they are not safe to share between threads.
        return faiss.knn_gpu(faiss.StandardGpuResources(), queries, vectors, k, metric=metric)
    return faiss.knn(queries, vectors, k, metric=metric)
