"""Pretrains and fine-tunes the encoders that Galvan serves."""
