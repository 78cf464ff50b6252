"""From a user's own text to an encoder."""

from galvan_training.pretraining.pretrain import pretrain

__all__ = ["pretrain"]
