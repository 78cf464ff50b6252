"""Galvan's own routes."""
