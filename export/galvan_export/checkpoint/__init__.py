"""Finds and reads a model as its makers saved it."""
