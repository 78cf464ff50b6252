"""Reranking, by a head that gives a query and a document one score."""

from galvan_core.bundle.manifest import LOGITS
from galvan_export.tasks.classify import SEQUENCE
from galvan_export.tasks.task import ExportTask, Head, label_activation

SCORE = Head(
    name="modules",
    output=LOGITS,
    auto_class="AutoModel",
    optimum_task=None,
    labels=lambda _: ("LABEL_0",),
    from_modules=True,
)
"""The head of a modular reranker, or of a causal model that answers yes or no."""

TASK = ExportTask(
    heads=(SEQUENCE, SCORE), takes_pairs=True, needs_one_label=True, activation=label_activation
)
