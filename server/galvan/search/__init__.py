"""Collections of documents, which are searched by meaning, by keyword or by both."""

from galvan.data.documents import Document
from galvan.search.collection import Collection
from galvan.search.database import Database
from galvan.search.listing import Listing
from galvan.search.query import Query
from galvan.search.results import Description, FacetCount, Hit, Hits, Passage, Scores, Upserted
from galvan.search.settings import Chunking, IndexSettings

__all__ = [
    "Chunking",
    "Collection",
    "Database",
    "Description",
    "Document",
    "FacetCount",
    "Hit",
    "Hits",
    "IndexSettings",
    "Listing",
    "Passage",
    "Query",
    "Scores",
    "Upserted",
]
