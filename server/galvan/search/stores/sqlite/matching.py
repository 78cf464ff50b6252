"""Finds every document that matches a search, where a ranking finds only the best."""

from sqlite3 import Connection

import numpy as np

from galvan.search.stores.records import COSINE_ERROR, Match, exact_cosines
from galvan.search.stores.sqlite import fts, loading
from galvan.search.stores.sqlite.arrays import Mask, Rows
from galvan.search.stores.sqlite.index import DocumentIndex
from galvan_core.support.arrays import Floats


def mask(db: Connection, index: DocumentIndex, match: Match, allowed: Mask | None) -> Mask:
    """Return the documents that match. Those that are not allowed may be left out."""
    found = fts.term_mask(db, match.terms, len(index.live_documents))
    if match.near is not None:
        vector, minimum = match.near
        documents, cosines = index.within(vector, minimum - COSINE_ERROR, allowed)
        found[documents[cosines >= minimum + COSINE_ERROR]] = True
        _mark_close_calls(db, found, np.unique(documents[~found[documents]]), vector, minimum)
    return found


def _mark_close_calls(
    db: Connection, found: Mask, documents: Rows, vector: Floats, minimum: float
) -> None:
    """The stored vectors decide these, as they do for the hits."""
    for rows, vectors in loading.vectors_of(db, documents.tolist(), len(vector)):
        for row, cosine in zip(rows, exact_cosines(vector, vectors), strict=True):
            found[row] |= cosine >= minimum
