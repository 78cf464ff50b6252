"""Finds every document that matches a search, where a ranking finds only the best."""

from sqlite3 import Connection

import numpy as np

from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search.stores.records import COSINE_ERROR, Match, exact_cosines
from galvan.search.stores.sqlite import field_index, fts, loading
from galvan.search.stores.sqlite.arrays import Mask, Rows
from galvan.search.stores.sqlite.index import DocumentIndex
from galvan.search.stores.sqlite.reads import parse_rows, select
from galvan_core.support.arrays import Floats

_PAGE_ROWS = 32_768


def mask(db: Connection, index: DocumentIndex, match: Match, allowed: Mask | None) -> Mask:
    """Return the documents that match. Those that are not allowed may be left out."""
    current_caller().memory.reserve(len(index.live_documents))
    found = np.zeros_like(index.live_documents)
    if match.words:
        _mark_words(db, found, match.words)
    if match.near is not None:
        vector, minimum = match.near
        documents, cosines = index.within(vector, minimum - COSINE_ERROR, allowed)
        found[documents[cosines >= minimum + COSINE_ERROR]] = True
        _mark_close_calls(db, found, np.unique(documents[~found[documents]]), vector, minimum)
    return found


def _mark_words(db: Connection, found: Mask, words: list[str]) -> None:
    query = (
        "SELECT group_concat(rowid) FROM "
        "(SELECT rowid FROM keywords WHERE keywords MATCH ? AND rowid > ? ORDER BY rowid LIMIT ?)"
    )
    last_row = 0
    while True:
        stop_if_abandoned()
        rows = parse_rows(select(db, query, fts._any_of(words), last_row, _PAGE_ROWS)[0][0])
        field_index.check_rows(rows, len(found))
        found[rows] = True
        if len(rows) < _PAGE_ROWS:
            return
        last_row = int(rows[-1])


def _mark_close_calls(
    db: Connection, found: Mask, documents: Rows, vector: Floats, minimum: float
) -> None:
    """The stored vectors decide these, as they do for the hits."""
    for rows, vectors in loading.vectors_of(db, documents.tolist(), len(vector)):
        for row, cosine in zip(rows, exact_cosines(vector, vectors), strict=True):
            found[row] |= cosine >= minimum
