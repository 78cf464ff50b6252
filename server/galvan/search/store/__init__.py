"""A collection's SQLite file, which is the truth. All SQL is in this package."""

from galvan.search.store.file import Store, back_up
from galvan.search.store.reader import Reader, Stored, score_texts
from galvan.search.store.writer import Change, Writer

__all__ = ["Change", "Reader", "Store", "Stored", "Writer", "back_up", "score_texts"]
