"""Text analysis for keyword search. Documents and queries go through the same steps."""

from galvan.search.analysis.queries import query_terms
from galvan.search.analysis.texts import VERSION, IndexedText, content_terms, indexed_text, tokens
from galvan.search.analysis.words import Token

__all__ = [
    "VERSION",
    "IndexedText",
    "Token",
    "content_terms",
    "indexed_text",
    "query_terms",
    "tokens",
]
