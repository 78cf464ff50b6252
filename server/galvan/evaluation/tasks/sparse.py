"""Scores a sparse embedder by how well its cosine similarities correlate with pairs' scores."""

from collections.abc import Callable

import numpy as np

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.scored_pairs import read_scored_pairs
from galvan.engine.tasks.sparse import SparseEmbedder, SparseVector
from galvan.evaluation.scores import ExampleScores


def prepare(model: SparseEmbedder, file: DatasetFile) -> Callable[[], ExampleScores]:
    pairs = read_scored_pairs(file)

    def evaluate() -> ExampleScores:
        firsts = model.embed([pair.first for pair in pairs], input_type="query").vectors
        seconds = model.embed([pair.second for pair in pairs], input_type="query").vectors
        cosines = np.array(list(map(_cosine, firsts, seconds)), np.float32)
        return ExampleScores.correlated([pair.score for pair in pairs], cosines)

    return evaluate


def _cosine(first: SparseVector, second: SparseVector) -> float:
    _, in_first, in_second = np.intersect1d(first.indices, second.indices, return_indices=True)
    lengths = float(np.linalg.norm(first.values) * np.linalg.norm(second.values))
    return float(first.values[in_first] @ second.values[in_second]) / max(lengths, 1e-12)
