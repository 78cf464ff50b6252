"""One module for each protocol of another service."""
