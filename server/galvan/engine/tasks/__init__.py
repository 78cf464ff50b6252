"""One module for each task, with the decoding of its outputs."""
