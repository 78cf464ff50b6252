"""BM25 and phrase search of an FTS5 table named `keywords`, which has one row for each document.

The table holds what the analysis made of a document, and FTS5 only splits that at spaces.
"""

import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np

from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search.analysis import IndexedText
from galvan.search.analysis.words import SIGNS
from galvan.search.stores.sqlite import reads
from galvan.search.stores.sqlite.arrays import Mask, Rows
from galvan.search.syntax import PREFIX, Phrase, TextFilter
from galvan_core.support.errors import TooLargeError

Terms = Mapping[str, float]
"""The weight of each term."""

# A sign before each word gives it other postings than the term of the same spelling. That is faster
# than telling them apart by their columns.
_WORD_SIGN = "="
CREATE_TABLE = (
    "CREATE VIRTUAL TABLE keywords USING fts5 "
    f"(terms, title_words, text_words, tokenize = \"ascii tokenchars '{SIGNS}{_WORD_SIGN}'\")"
)
# Nothing is deleted from a temporary table, so it needs no copy of the texts.
_CREATE_TEMPORARY_TABLE = CREATE_TABLE.replace("tokenize =", "content = '', tokenize =")
_INSERT = f"""
INSERT INTO keywords (rowid, terms, title_words, text_words) VALUES (
    ?,
    CAST(? AS TEXT),
    replace(CAST(? AS TEXT), ' ', ' {_WORD_SIGN}'),
    replace(CAST(? AS TEXT), ' ', ' {_WORD_SIGN}')
)
"""

MATCH_BUDGET = 30_000  # FTS5 scores every match, at about a microsecond and a half each.
MAX_SECONDS = 10  # Of processor time, as for a filter.
_MEMORY_PER_LISTED_ROW = 32
_COPIES_WHILE_ADDING = 6
_SHORT_PHRASE = 8


def add(db: sqlite3.Connection, row: int, text: IndexedText) -> None:
    db.execute(_INSERT, (row, *text))


def memory_to_add(text: IndexedText) -> int:
    return _COPIES_WHILE_ADDING * sum(map(len, text))


@contextmanager
def temporary_index(
    texts: Iterable[IndexedText], *, spill_to_disk: bool = False
) -> Iterator[sqlite3.Connection]:
    """Index analysed texts in a database of their own. A text's row is its position."""
    with closing(sqlite3.connect("" if spill_to_disk else ":memory:")) as db:
        db.execute(_CREATE_TEMPORARY_TABLE)
        for position, text in enumerate(texts):
            add(db, position, text)
        yield db


def search(
    db: sqlite3.Connection, terms: Terms, k: int, document_count: int, allowed: Mask | None = None
) -> dict[int, float]:
    """Like `match`, but leave out the commonest terms if the others find k rows."""
    if allowed is not None and np.count_nonzero(allowed) < k:
        return match(db, terms, k, allowed)
    rare_terms = drop_common_terms(db, terms, document_count)
    ranking = match(db, rare_terms, k, allowed)
    if len(ranking) == k or len(rare_terms) == len(terms):
        return ranking
    # The documents that pass a filter may have only the common terms.
    return match(db, terms, k, allowed)


def match(
    db: sqlite3.Connection, terms: Terms, k: int, allowed: Mask | None = None
) -> dict[int, float]:
    """Return the weighted BM25 scores of the best k allowed rows, best first."""
    if not terms:
        return {}
    # FTS5 cannot weight a term, so there is one subquery for each weight.
    terms_by_weight = defaultdict(list)
    for term, weight in terms.items():
        terms_by_weight[weight].append(term)
    parameters: list[object] = [k, None if allowed is None else allowed.tobytes()]
    subqueries = []
    for weight, group in terms_by_weight.items():
        parameters += [weight, _any_of(group)]
        subqueries.append(
            f"SELECT rowid, -?{len(parameters) - 1} * bm25(keywords) AS score "
            f"FROM keywords WHERE keywords MATCH ?{len(parameters)}"
            + ("" if allowed is None else " AND substr(?2, rowid + 1, 1) = x'01'")
        )
    query = " UNION ALL ".join(subqueries)
    if len(subqueries) > 1:
        query = f"SELECT rowid, sum(score) AS score FROM ({query}) GROUP BY rowid"
    ranking = dict(reads.select(db, f"{query} ORDER BY score DESC, rowid LIMIT ?1", *parameters))
    if None in ranking.values():  # Damaged counts make BM25 a NaN, which SQLite returns as NULL.
        raise sqlite3.DatabaseError("its keyword index gives scores that are not numbers")
    return ranking


def score_rows(
    db: sqlite3.Connection, terms: Terms, rows: Sequence[int], document_count: int
) -> dict[int, float]:
    """Return the scores that `search` gives to those of the rows that match."""
    if not rows:
        return {}
    allowed = np.zeros(max(rows) + 1, np.bool_)
    allowed[list(rows)] = True
    return match(db, drop_common_terms(db, terms, document_count), len(rows), allowed)


def idf(db: sqlite3.Connection, terms: Iterable[str], document_count: int) -> dict[str, float]:
    """Return FTS5's inverse document frequencies, where they are positive and within the budget."""
    counts = {term: count_matches(db, term) for term in terms}
    return {
        term: math.log((document_count - count + 0.5) / (count + 0.5))
        for term, count in counts.items()
        if count < min(document_count / 2, MATCH_BUDGET)
    }


def drop_common_terms(db: sqlite3.Connection, terms: Terms, document_count: int) -> Terms:
    """Return the terms without the commonest, if scoring all their matches would take long."""
    if document_count <= MATCH_BUDGET or len(terms) == 1:
        return terms
    counts = {term: count_matches(db, term) for term in terms}
    rare_limit = min(document_count // 100, MATCH_BUDGET - 1)
    kept = {}
    total = 0
    # The light terms that feedback adds come last, so that they never crowd out a query's own.
    for term in sorted(terms, key=lambda term: (terms[term] < 1, counts[term])):
        is_first_match = total == 0
        total += counts[term]
        if is_first_match or total < MATCH_BUDGET or counts[term] <= rare_limit:
            kept[term] = terms[term]
    return kept


def count_matches(db: sqlite3.Connection, term: str) -> int:
    """Count the rows that have the term, and stop at the budget."""
    query = "SELECT count(*) FROM (SELECT 1 FROM keywords WHERE keywords MATCH ? LIMIT ?)"
    return int(reads.select(db, query, _any_of([term]), MATCH_BUDGET)[0][0])


def term_mask(db: sqlite3.Connection, terms: Collection[str], size: int) -> Mask:
    """Return a mask over `size` rows, of those that have any of the terms."""
    current_caller().memory.reserve(size)
    mask = np.zeros(size, np.bool_)
    if terms:
        with current_caller().memory.borrowing(_MEMORY_PER_LISTED_ROW * size):
            mask[_matching_rows(db, _any_of(terms), size)] = True
    return mask


def text_filter_mask(db: sqlite3.Connection, text_filter: TextFilter, size: int) -> Mask:
    """Return a mask over `size` rows. It may include rows that hold no document."""
    deadline = time.thread_time() + MAX_SECONDS
    mask = ~term_mask(db, text_filter.excluded_terms, size)
    conditions = [(phrase, True) for phrase in text_filter.required]
    conditions += [(phrase, False) for phrase in text_filter.excluded]
    # Each phrase has a statement of its own, since FTS5 holds every prefix's matches in memory.
    for phrase, is_required in conditions:
        stop_if_abandoned()
        if not mask.any():
            break
        if time.thread_time() > deadline:
            raise TooLargeError(
                f"A query's phrases and prefixes may compute for {MAX_SECONDS} seconds. Use fewer."
            )
        with current_caller().memory.borrowing(_MEMORY_PER_LISTED_ROW * size):
            holds = np.zeros(size, np.bool_)
            holds[_rows_with_phrase(db, phrase, size)] = True
            mask &= holds if is_required else ~holds
    return mask


def _rows_with_phrase(db: sqlite3.Connection, phrase: Phrase, size: int) -> Rows:
    # A long phrase of common words is slow and cannot be interrupted, so its start is tried first.
    if len(phrase.words) > _SHORT_PHRASE:
        rows = _matching_rows(db, _phrase(Phrase(phrase.words[:_SHORT_PHRASE])), size)
        if not len(rows):
            return rows
    return _matching_rows(db, _phrase(phrase), size)


def _matching_rows(db: sqlite3.Connection, expression: str, size: int) -> Rows:
    query = "SELECT group_concat(rowid) FROM keywords WHERE keywords MATCH ?"
    rows = reads.parse_rows(reads.select(db, query, expression)[0][0])
    if rows.min(initial=0) < 0 or rows.max(initial=-1) >= size:
        raise sqlite3.DatabaseError("an index names a document that does not exist")
    return rows


def _any_of(terms: Iterable[str]) -> str:
    return " OR ".join(map(_term, terms))


def _term(term: str) -> str:
    if term.endswith(PREFIX):
        return _phrase(Phrase((term.removesuffix(PREFIX),), is_prefix=True))
    # Quotes keep a term from being read as FTS5 syntax. A term never holds a quote itself.
    return f'"{term}"'


def _phrase(phrase: Phrase) -> str:
    words = " ".join(_WORD_SIGN + word for word in phrase.words)
    return f'"{words}"*' if phrase.is_prefix else f'"{words}"'
