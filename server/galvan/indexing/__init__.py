"""Fills collections from files, reindexes them, runs server jobs, and embeds files."""
