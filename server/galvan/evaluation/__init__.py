"""Reads labelled examples of every task, and measures and compares models on them."""
