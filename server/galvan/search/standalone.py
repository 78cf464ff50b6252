"""Ranks texts that are in no collection, exactly as a collection would rank them."""

from collections.abc import Iterable, Iterator, Sequence

from galvan.data.documents import Document
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search import analysis
from galvan.search.stores.sqlite import fts

# What an index in memory takes for each character of a text. CJK bigrams cost the most.
_ASCII_BYTES = 2
_OTHER_BYTES = 12


def rank_by_keywords(
    documents: Sequence[Document], queries: Iterable[str], *, k: int
) -> list[list[int]]:
    """For each query, return the positions of its best k documents by BM25, best first."""
    texts = (analysis.indexed_text(document.title, document.text) for document in documents)
    rankings = []
    with fts.temporary_index(texts, analysis.TOKENIZER, spill_to_disk=True) as index:
        for query in queries:
            words = analysis.query_words(query, analysis.STOP_WORDS)
            rankings.append(list(fts.search(index, words, k, len(documents))))
    return rankings


def keyword_scores(texts: Sequence[str], words: list[str], tokenizer: str) -> list[float]:
    """Return the BM25 score of each of a few texts, such as the passages of one document."""
    size = sum(len(text) * (_ASCII_BYTES if text.isascii() else _OTHER_BYTES) for text in texts)
    with (
        current_caller().memory.borrowing(size),
        fts.temporary_index(_analysed(texts), tokenizer) as index,
    ):
        scores = fts.match(index, words, len(texts))
    return [scores.get(position, 0.0) for position in range(len(texts))]


def _analysed(texts: Iterable[str]) -> Iterator[bytes]:
    for text in texts:
        stop_if_abandoned()
        yield analysis.indexed_text(None, text)
