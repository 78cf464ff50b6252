"""Turns a checkpoint into a bundle, and owns the bundle format."""
