"""Scores a classifier by its classes or, if it has one label, by correlation with the scores."""

from collections.abc import Callable, Sequence

import numpy as np

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.labelled_texts import LabelledText, class_indices, read_labelled_texts
from galvan.engine.tasks.classify import Label, SequenceModel
from galvan.evaluation.metrics import accuracy, macro_f1, matthews
from galvan.evaluation.progress import predict_with_progress
from galvan.evaluation.scores import ExampleScores


def prepare(model: SequenceModel, file: DatasetFile) -> Callable[[], ExampleScores]:
    classes = model.manifest.labels
    if len(classes) == 1:
        return _prepare_regression(model, file)
    examples = read_labelled_texts(file, regression=False)
    expected = class_indices(examples, classes)

    def evaluate() -> ExampleScores:
        predicted = [classes.index(label.label) for label in _best_labels(model, examples)]
        return score_classes(expected, predicted)

    return evaluate


def score_classes(expected: Sequence[int], predicted: Sequence[int]) -> ExampleScores:
    return ExampleScores(
        np.array([expected, predicted], np.float64).T,
        {
            "accuracy": lambda rows: accuracy(*rows.T),
            "macro_f1": lambda rows: macro_f1(*rows.T),
            "matthews": lambda rows: matthews(*rows.T),
        },
    )


def _prepare_regression(model: SequenceModel, file: DatasetFile) -> Callable[[], ExampleScores]:
    examples = read_labelled_texts(file, regression=True)
    expected = [float(example.label) for example in examples]

    def evaluate() -> ExampleScores:
        predicted = [label.score for label in _best_labels(model, examples)]
        return ExampleScores.correlated(expected, predicted)

    return evaluate


def _best_labels(model: SequenceModel, examples: Sequence[LabelledText]) -> list[Label]:
    def predict(batch: list[LabelledText]) -> list[Label]:
        result = model.classify([example.input for example in batch], activation="identity")
        return [labels[0] for labels in result.labels]

    return predict_with_progress(predict, examples)
