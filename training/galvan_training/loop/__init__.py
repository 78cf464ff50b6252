"""The training loop: transformers' Trainer, with a budget, checkpoints and reports."""

from galvan_training.loop.callback import DivergedError
from galvan_training.loop.checkpoints import ResumableTrainer
from galvan_training.loop.run import Outcome, Run
from galvan_training.loop.settings import LoopSettings
from galvan_training.loop.training import train

__all__ = ["DivergedError", "LoopSettings", "Outcome", "ResumableTrainer", "Run", "train"]
