"""Analyses texts of any length, in pieces, so that no step holds the GIL for long."""

import re
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import version
from typing import NamedTuple
from unicodedata import unidata_version

from galvan.engine.caller import stop_if_abandoned
from galvan.search.analysis.characters import ICU_VERSION, kinds_of
from galvan.search.analysis.words import Token, tokenize

VERSION = f"rules 1, ICU {ICU_VERSION}, PyStemmer {version('PyStemmer')}, Unicode {unidata_version}"
"""A store builds its keyword index again when this changes. Count up the rules with any change."""

_PIECE_LENGTH = 2048
_MAX_MARKS = 32  # No real letter carries more, so a longer run of marks may be split.
_MAX_CACHED_LENGTH = 24
_CHUNK = re.compile(r"\S+")
# One of these spells out as up to 18 letters, but no real text holds many of them.
_LONG_LIGATURE = re.compile("[\u3300-\u3357\ufdfa\ufdfb]")
_MAX_LONG_LIGATURES = 64


class IndexedText(NamedTuple):
    """What a store indexes of a document. Each is UTF-8, with a space before every item."""

    terms: bytes
    """The terms that BM25 counts, in no useful order."""
    title_words: bytes
    text_words: bytes
    """The folded words in order, for phrases and prefixes. No phrase runs on from the title."""


class _Chunk(NamedTuple):
    """The analysis of what lies between two spaces."""

    tokens: tuple[Token, ...]
    terms: str
    words: str


def indexed_text(title: str | None, text: str, language: str) -> IndexedText:
    title_terms, title_words = _terms_and_words(title or "", language)
    text_terms, text_words = _terms_and_words(text, language)
    return IndexedText(title_terms + text_terms, title_words, text_words)


def tokens(text: str, language: str) -> Iterator[Token]:
    """Yield a text's tokens, with their offsets in code points."""
    for offset, piece in _pieces(text):
        for chunk in _CHUNK.finditer(piece):
            start = offset + chunk.start()
            for token in _chunk(chunk[0], language).tokens:
                yield token.at(start + token.start, start + token.end)
        yield from _bigram_across(text, offset + len(piece), language)


def content_terms(text: str, language: str) -> Iterator[str]:
    """Yield each occurrence of a term that a query would keep."""
    for token in tokens(text, language):
        if not token.is_minor:
            yield from token.terms


def _terms_and_words(text: str, language: str) -> tuple[bytes, bytes]:
    terms = []
    words = []
    for offset, piece in _pieces(text):
        chunks = [_chunk(chunk, language) for chunk in piece.split()]
        terms.append("".join([chunk.terms for chunk in chunks]).encode())
        words.append("".join([chunk.words for chunk in chunks]).encode())
        for bigram in _bigram_across(text, offset + len(piece), language):
            terms.append(f" {bigram.terms[0]}".encode())
    return b"".join(terms), b"".join(words)


def _chunk(text: str, language: str) -> _Chunk:
    analyse = _cached_chunk if len(text) <= _MAX_CACHED_LENGTH else _new_chunk
    return analyse(text, language)


def _new_chunk(text: str, language: str) -> _Chunk:
    found = tuple(tokenize(text, language))
    terms = "".join([f" {term}" for token in found for term in token.terms])
    words = "".join([f" {token.word}" for token in found if token.word])
    return _Chunk(found, terms, words)


_cached_chunk = lru_cache(2**15)(_new_chunk)


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Yield short pieces with their offsets. They end between words wherever that is possible."""
    start = 0
    while start < len(text):
        stop_if_abandoned()
        piece = text[start : start + _PIECE_LENGTH]
        if start + len(piece) < len(text):
            piece = piece[: _last_break(piece)]
        if not piece.isascii() and len(_LONG_LIGATURE.findall(piece)) > _MAX_LONG_LIGATURES:
            piece = _LONG_LIGATURE.sub(" ", piece)
        yield start, piece
        start += len(piece)


def _last_break(piece: str) -> int:
    kinds = kinds_of(piece)
    # Failing a space, what ends a word will do, and then any place that is not before a mark.
    for kind in " ,.-":
        if (place := kinds.rfind(kind)) >= 0:
            return place + 1
    return max(len(kinds.rstrip("m")) - 1, len(kinds) - _MAX_MARKS)


def _bigram_across(text: str, cut: int, language: str) -> Iterator[Token]:
    """Yield the bigram that a cut between two pieces has split, if there is one."""
    if cut < len(text) and kinds_of(text[cut]) == "c":
        start = max(cut - _MAX_MARKS, 0)
        for token in tokenize(text[start : cut + _MAX_MARKS], language):
            if token.start < cut - start < token.end:
                yield token.at(start + token.start, start + token.end)
