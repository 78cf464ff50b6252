"""A server's jobs: uploads to index, and collections to reindex."""

from galvan.indexing.jobs.service import Jobs

__all__ = ["Jobs"]
