"""Chooses the terms of a plain query."""

from collections.abc import Iterable
from itertools import islice

from galvan.search.analysis.texts import tokens
from galvan.search.analysis.words import Token

MAX_QUERY_TERMS = 256
_MAX_QUERY_CHARACTERS = 2**15
_MAX_ACRONYMS = 3  # A longer query with no small letters is only written in capitals.


def query_terms(query: str, language: str) -> list[str]:
    """Return the query's distinct terms. Stop words are left out unless it has no others."""
    found = query_tokens(query, language)
    return terms_of(found or tokens(query[:_MAX_QUERY_CHARACTERS], language))


def query_tokens(query: str, language: str) -> list[Token]:
    """Return the query's tokens, without its stop words."""
    query = query[:_MAX_QUERY_CHARACTERS]
    has_case = not query.isupper() or len(query.split()) <= _MAX_ACRONYMS
    kept = []
    previous = None
    for token in tokens(query, language):
        if not token.is_minor or (has_case and _is_name(query, previous, token)):
            kept.append(token)
        previous = token
    return [token for token in kept if token.terms]


def terms_of(found: Iterable[Token]) -> list[str]:
    distinct = dict.fromkeys(term for token in found for term in token.terms)
    return list(islice(distinct, MAX_QUERY_TERMS))


def _is_name(query: str, previous: Token | None, stop_word: Token) -> bool:
    """Return whether capitals make a stop word a name, as in `IT budget` or `vitamin A`."""
    written = query[stop_word.start : stop_word.end]
    if not stop_word.word:
        return False
    if len(written) > 1 and written.isupper():
        return True
    if previous is None or query[previous.end : stop_word.start] not in (" ", "-"):
        return False  # It may begin a sentence.
    # The I of "how do I" is no name, but that of "type I" is.
    return written[0].isupper() and (len(written) > 1 or not previous.is_minor)
