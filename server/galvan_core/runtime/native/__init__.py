"""The runtime that runs an `Architecture` on Galvan's own C kernels."""
