"""Pretrains an encoder on a user's own text."""

from galvan_training.pretraining.pretrain import pretrain

__all__ = ["pretrain"]
