"""The one training loop: transformers' Trainer, with a budget, checkpoints and reports."""

from galvan_training.loop.run import Outcome, Run
from galvan_training.loop.settings import LoopSettings
from galvan_training.loop.training import DivergedError, train

__all__ = ["DivergedError", "LoopSettings", "Outcome", "Run", "train"]
