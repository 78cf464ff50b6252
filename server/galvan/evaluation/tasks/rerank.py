"""Scores a reranker by how well its logits correlate with pairs' scores."""

from collections.abc import Callable

from galvan.data.datasets.files import DatasetFile
from galvan.engine.tasks.rerank import Reranker
from galvan.evaluation.scores import ExampleScores
from galvan.evaluation.tasks import classify


def prepare(model: Reranker, file: DatasetFile) -> Callable[[], ExampleScores]:
    # Outside a search, a reranker is a classifier of pairs that has one label.
    return classify.prepare(model, file)
