"""Pretrains and fine-tunes the encoders that Galvan serves.

Importing it lets transformers' Auto classes load the cloze family.
"""

from galvan_training.models import cloze

__all__ = ["cloze"]
