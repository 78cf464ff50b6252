"""Sequence classification and regression."""

from galvan_core.bundle.choices import Activation
from galvan_core.bundle.manifest import LOGITS
from galvan_export.tasks.task import Config, ExportTask, Head, config_labels, label_activation

SEQUENCE = Head(
    name="sequence",
    output=LOGITS,
    class_suffixes=("ForSequenceClassification",),
    auto_class="AutoModelForSequenceClassification",
    optimum_task="text-classification",
    labels=config_labels,
)


def _activation(config: Config, labels: tuple[str, ...]) -> Activation:
    if config.get("problem_type") == "regression":
        return "identity"
    return label_activation(config, labels)


TASK = ExportTask(heads=(SEQUENCE,), activation=_activation)
