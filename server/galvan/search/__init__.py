"""Collections: documents kept in SQLite, and searched."""

from galvan.search.collection import Collection
from galvan.search.database import Database
from galvan.search.documents import Document
from galvan.search.hits import Hit, Passage

__all__ = ["Collection", "Database", "Document", "Hit", "Passage"]
