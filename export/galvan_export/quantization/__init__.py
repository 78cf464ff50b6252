"""Fits int8 weights to sample text."""
