"""The released import path of the cloze family. Importing it registers the family."""

from galvan_training.models.cloze import ClozeConfig, ClozeForPreTraining, ClozeModel

__all__ = ["ClozeConfig", "ClozeForPreTraining", "ClozeModel"]
