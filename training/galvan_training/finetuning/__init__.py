"""Fine-tunes a model on a user's labelled examples, or on their plain documents."""

from galvan.data.datasets.files import Columns
from galvan_training.finetuning.tuning import Tuned, finetune

__all__ = ["Columns", "Tuned", "finetune"]
