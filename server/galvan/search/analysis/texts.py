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

VERSION = f"rules 2, ICU {ICU_VERSION}, PyStemmer {version('PyStemmer')}, Unicode {unidata_version}"
"""A store builds its keyword index again when this changes. Count up the rules with any change."""

_PIECE_LENGTH = 2048
_MAX_MARKS = 32  # No real letter carries more, so a longer run of marks may be split.
_MAX_CACHED_LENGTH = 20
_MAX_CACHED_CHUNKS = 50_000  # These take about 12 MB.
_MAX_CACHED_LANGUAGES = 3
_CHUNK = re.compile(r"\S+")
_PUNCTUATION = re.compile(r'[!"$%()*;<=>?\[\\\]^`{|}~]')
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


class _ChunkCache(dict[str, tuple[str, str]]):
    """The terms and the words of each chunk, which is what lies between two spaces.

    Most chunks recur, and a dict finds them many times faster than a function can be called.
    """

    def __init__(self, language: str) -> None:
        self._language = language

    def __missing__(self, chunk: str) -> tuple[str, str]:
        terms = ""
        words = ""
        for token in tokenize(chunk, self._language):
            for term in token.terms:
                terms += f" {term}"
            if token.word:
                words += f" {token.word}"
        if len(chunk) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_CACHED_CHUNKS:
                self.clear()
            self[chunk] = terms, words
        return terms, words


_chunk_cache = lru_cache(_MAX_CACHED_LANGUAGES)(_ChunkCache)


def indexed_text(title: str | None, text: str, language: str) -> IndexedText:
    title_terms, title_words = _terms_and_words(title or "", language)
    text_terms, text_words = _terms_and_words(text, language)
    return IndexedText(title_terms + text_terms, title_words, text_words)


def tokens(text: str, language: str) -> Iterator[Token]:
    """Yield a text's tokens, with their offsets in code points."""
    for offset, piece in _pieces(text):
        for chunk in _CHUNK.finditer(piece):
            start = offset + chunk.start()
            is_short = len(chunk[0]) <= _MAX_CACHED_LENGTH
            for token in (_cached_tokens if is_short else tokenize)(chunk[0], language):
                yield token.at(start + token.start, start + token.end)
        yield from _bigram_across(text, offset + len(piece), language)


def content_terms(text: str, language: str) -> Iterator[str]:
    """Yield each occurrence of a term that a query would keep."""
    for token in tokens(text, language):
        if not token.is_minor:
            yield from token.terms


def _terms_and_words(text: str, language: str) -> tuple[bytes, bytes]:
    cache = _chunk_cache(language)
    terms = []
    words = []
    for offset, piece in _pieces(text):
        chunks = [cache[chunk] for chunk in piece.split()]
        terms.append("".join([chunk_terms for chunk_terms, _ in chunks]).encode())
        words.append("".join([chunk_words for _, chunk_words in chunks]).encode())
        for bigram in _bigram_across(text, offset + len(piece), language):
            terms.append(f" {bigram.terms[0]}".encode())
    return b"".join(terms), b"".join(words)


@lru_cache(2**14)
def _cached_tokens(chunk: str, language: str) -> tuple[Token, ...]:
    return tuple(tokenize(chunk, language))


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
        # Without the punctuation around them, far more chunks are alike.
        yield start, _PUNCTUATION.sub(" ", piece).replace(", ", "  ").replace(". ", "  ")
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
