"""Collections: documents kept in SQLite, and searched by meaning, by keyword or by both."""

from galvan.data.documents import Document
from galvan.search.collection import Collection, Description, Upserted
from galvan.search.database import Database
from galvan.search.hits import Hit, Passage, Scores
from galvan.search.index import IndexSettings
from galvan.search.query import Query
from galvan.search.settings import Chunking

__all__ = [
    "Chunking",
    "Collection",
    "Database",
    "Description",
    "Document",
    "Hit",
    "IndexSettings",
    "Passage",
    "Query",
    "Scores",
    "Upserted",
]
