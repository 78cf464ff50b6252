"""The runtime that runs a bundle's graphs with ONNX Runtime."""
