"""From a user's examples, or only their documents, to a better model."""

from galvan.evaluation.tables import Columns
from galvan_training.finetuning.tuning import Tuned, finetune

__all__ = ["Columns", "Tuned", "finetune"]
