"""Checks that a bundle gives the right numbers."""
