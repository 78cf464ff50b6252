"""BM25 search of an FTS5 table named `keywords`, which has one row for each document."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from galvan.search.stores.sqlite.arrays import Mask

CREATE_TABLE = 'CREATE VIRTUAL TABLE keywords USING fts5 (text, tokenize = "{tokenizer}")'
# Nothing is deleted from a temporary table, so it needs no copy of the texts.
_CREATE_TEMPORARY_TABLE = CREATE_TABLE.replace("text,", "text, content = '',")
INSERT_TEXT = "INSERT INTO keywords (rowid, text) VALUES (?, CAST(? AS TEXT))"

MATCH_BUDGET = 30_000  # FTS5 scores every match, at about a microsecond and a half each.


@contextmanager
def temporary_index(
    texts: Iterable[bytes], tokenizer: str, *, spill_to_disk: bool = False
) -> Iterator[sqlite3.Connection]:
    """Index analysed texts in a database of their own. A text's row is its position."""
    with closing(sqlite3.connect("" if spill_to_disk else ":memory:")) as db:
        db.execute(_CREATE_TEMPORARY_TABLE.format(tokenizer=tokenizer))
        db.executemany(INSERT_TEXT, enumerate(texts))
        yield db


def search(
    db: sqlite3.Connection,
    words: list[str],
    k: int,
    document_count: int,
    allowed: Mask | None = None,
) -> dict[int, float]:
    """Like `match`, but leave out the commonest words if the others find k rows."""
    rare_words = drop_common_words(db, words, document_count)
    ranking = match(db, rare_words, k, allowed)
    if len(ranking) == k or len(rare_words) == len(words):
        return ranking
    # The documents that pass a filter may have only the common words.
    return match(db, words, k, allowed)


def match(
    db: sqlite3.Connection, words: list[str], k: int, allowed: Mask | None = None
) -> dict[int, float]:
    """Return the BM25 scores of the best k allowed rows, best first."""
    if not words:
        return {}
    query = "SELECT rowid, -bm25(keywords) AS score FROM keywords WHERE keywords MATCH ?"
    parameters: list[str | bytes] = [_any_of(words)]
    if allowed is not None:
        query += " AND substr(?, rowid + 1, 1) = x'01'"
        parameters.append(allowed.tobytes())
    query += " ORDER BY score DESC, rowid LIMIT ?"
    return dict(db.execute(query, (*parameters, k)).fetchall())


def drop_common_words(db: sqlite3.Connection, words: list[str], document_count: int) -> list[str]:
    """Return the words without the commonest, if scoring all their matches would take long."""
    if document_count <= MATCH_BUDGET or len(words) == 1:
        return words
    counts = {word: _count_matches(db, word) for word in words}
    matching_words = [word for word in words if counts[word]]
    rare_limit = min(document_count // 100, MATCH_BUDGET - 1)
    kept: list[str] = []
    total = 0
    for word in sorted(matching_words, key=counts.__getitem__):
        total += counts[word]
        if not kept or total < MATCH_BUDGET or counts[word] <= rare_limit:
            kept.append(word)
    return kept


def _count_matches(db: sqlite3.Connection, word: str) -> int:
    """Count the rows that have the word, and stop at the budget."""
    query = "SELECT count(*) FROM (SELECT 1 FROM keywords WHERE keywords MATCH ? LIMIT ?)"
    return int(db.execute(query, (_any_of([word]), MATCH_BUDGET)).fetchall()[0][0])


def _any_of(words: list[str]) -> str:
    # Quotes keep a word from being read as FTS5 syntax. A word never holds a quote itself.
    return " OR ".join(f'"{word}"' for word in words)
