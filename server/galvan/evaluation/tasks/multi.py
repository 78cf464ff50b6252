"""Scores a multi-vector embedder by how well its MaxSim correlates with pairs' scores."""

from collections.abc import Callable

import numpy as np

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.scored_pairs import read_scored_pairs
from galvan.engine.tasks.multi import MultiEmbedder
from galvan.evaluation.scores import ExampleScores


def prepare(model: MultiEmbedder, file: DatasetFile) -> Callable[[], ExampleScores]:
    pairs = read_scored_pairs(file)

    def evaluate() -> ExampleScores:
        # Unlike the raw sum, a score does not grow with the length of the first text.
        scores = [model.rerank(pair.first, [pair.second]).scores[0] for pair in pairs]
        return ExampleScores.correlated([pair.score for pair in pairs], np.array(scores))

    return evaluate
