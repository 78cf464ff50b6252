"""The bundle format, which export writes and runtimes read."""
