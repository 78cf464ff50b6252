"""Galvan's own architectures, as transformers models."""
