"""Ranks texts and vectors that are in no collection, exactly as a collection would rank them."""

from collections.abc import Iterable, Sequence

from galvan.data.documents import Document, with_title
from galvan.search import keywords
from galvan.search.stores.sqlite import fts
from galvan.search.vectors import nearest

__all__ = ["nearest", "rank_by_keywords"]


def rank_by_keywords(
    documents: Sequence[Document], queries: Iterable[str], *, k: int
) -> list[list[int]]:
    """For each query, return the positions of its best k documents by BM25, best first."""
    texts = (keywords.indexed(with_title(document.title, document.text)) for document in documents)
    rankings = []
    with fts.temporary_index(texts, keywords.TOKENIZER, spill_to_disk=True) as index:
        for query in queries:
            words = keywords.query_words(query, keywords.STOP_WORDS)
            rankings.append(list(fts.search(index, words, k, len(documents))))
    return rankings
