"""A text, or a pair of texts, to a class or to a score."""

from collections.abc import Sequence
from typing import Any, Literal

from transformers import AutoModelForSequenceClassification

from galvan.evaluation.classification import (
    Labelled,
    class_numbers,
    mark_classes,
    read_labelled,
    unseen,
)
from galvan.evaluation.marks import Marks
from galvan_training.finetuning.heads import Features, HeadTask, rows_of
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import Data, TuningSettings, read_and_split
from galvan_training.loop import Run


class ClassifySettings(TuningSettings):
    labels: Literal["auto", "classes", "scores"] = "auto"


class Classify(HeadTask[ClassifySettings]):
    settings_class = ClassifySettings
    usual_epochs = 3
    training: list[Labelled]
    held: list[Labelled]

    def read(self, data: Data) -> None:
        scores = {"auto": None, "classes": False, "scores": True}[self.settings.labels]
        examples = read_labelled(data.table, scores=scores)
        first, self.scores = examples[0], isinstance(examples[0].label, float)
        if len(labels := {example.label for example in examples}) == 1:
            raise first.row.error(
                f"this row and every other have the label {first.label!r}. Training needs at "
                "least two; if another column holds them, name it with --label-field."
            )
        self.training, self.held = read_and_split(
            lambda one: read_labelled(one.table, scores=self.scores),
            _first_text,
            data,
            self.settings,
        )
        if isinstance(self.held[0].input, str) != isinstance(first.input, str):
            raise self.held[0].row.error("one file has pairs of texts, and the other single texts.")
        texts = "texts" if isinstance(first.input, str) else "pairs of texts"
        if self.scores:
            self.best, self.method = "spearman", f"{texts} with scores: squared error"
            return
        self.best, self.method = "accuracy", f"{texts} in {len(labels)} classes: cross-entropy"
        self.classes = sorted(map(str, labels), key=lambda name: (name.isdigit() * len(name), name))
        for example in self.held:
            if example.label not in labels:
                raise unseen(example.row, str(example.label), self.classes)
        # A class so rare that all of it was held out could never be learned.
        lost = labels - {example.label for example in self.training}
        back = {_first_text(example) for example in self.held if example.label in lost}
        self.training += [example for example in self.held if _first_text(example) in back]
        self.held = [example for example in self.held if _first_text(example) not in back]
        if not self.held:
            raise first.row.error(
                "nearly every row has a label of its own, so none can be held out. If they are "
                "scores, give --set labels=scores; or name another column with --label-field."
            )

    def prepare(self, start: Start, run: Run) -> None:
        names, problem = (
            (["score"], "regression")
            if self.scores
            else (self.classes, "single_label_classification")
        )
        self.load(start, AutoModelForSequenceClassification, names, problem_type=problem)
        self.model.config.galvan_task = "classify"
        labelled = zip(self._encode(self.training), self._targets(self.training), strict=True)
        self.use([features | {"labels": target} for features, target in labelled])

    def mark(self) -> Marks:
        logits = [found for (found,) in self.predict(self._encode(self.held), "logits")]
        if self.scores:
            return Marks.of_scores(self._targets(self.held), [row[0] for row in logits])
        return mark_classes(self._targets(self.held), [row.argmax() for row in logits])

    def unpadded(self, output: Any, mask: Any) -> Any:
        return output

    def _targets(self, examples: Sequence[Labelled]) -> list[Any]:
        return [e.label for e in examples] if self.scores else class_numbers(examples, self.labels)

    def _encode(self, examples: Sequence[Labelled]) -> list[Features]:
        return rows_of(self.tokenizer([example.input for example in examples], truncation=True))


def _first_text(example: Labelled) -> str:
    return example.input if isinstance(example.input, str) else example.input[0]
