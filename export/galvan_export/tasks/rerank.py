"""Reranking, by a sequence classifier that gives a query and a document one score."""

from galvan_export.tasks.classify import SEQUENCE
from galvan_export.tasks.task import ExportTask, label_activation

TASK = ExportTask(
    heads=(SEQUENCE,), takes_pairs=True, needs_one_label=True, activation=label_activation
)
