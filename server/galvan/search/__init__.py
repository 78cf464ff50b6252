"""Collections of documents, which are searched by meaning, by keyword or by both."""

from galvan.data.documents import Document
from galvan.search.collection import Collection
from galvan.search.database import Database
from galvan.search.query import Query
from galvan.search.results import Description, Hit, Passage, Scores, Upserted
from galvan.search.settings import Chunking, IndexSettings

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
