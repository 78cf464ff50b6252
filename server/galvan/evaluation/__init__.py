"""Measures how well a model retrieves, and how well it judges similarity."""
