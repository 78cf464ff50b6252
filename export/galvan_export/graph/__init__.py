"""Writes a bundle's ONNX graphs."""
