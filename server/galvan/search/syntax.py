"""Reads a query as plain text, or with "exact phrases", -exclusions and prefix*.

Whatever is not a well-formed operator is plain text, so no query is a syntax error.
"""

import re
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from galvan.engine.caller import stop_if_abandoned
from galvan.search import analysis
from galvan.search.analysis.queries import MAX_QUERY_TERMS, query_tokens, terms_of
from galvan.search.analysis.words import CAPITALS, Token
from galvan_core.support.errors import InvalidInputError

MAX_OPERATOR_WORDS = 512
PREFIX = "*"
"""Ends a term that stands for every word that begins with the rest of it."""

_QUOTES = '"“”„«»＂'
# A quote after a digit means inches. A minus within a word is a hyphen.
_PART = re.compile(
    rf"""
    (?P<minus> (?<!\S) - (?=[\w{_QUOTES}] | \.\w) )?
    (?: (?<!\d) [{_QUOTES}] (?P<quoted> [^{_QUOTES}]*+ ) [{_QUOTES}] (?P<star> \*)?
      | (?P<bare> [{_QUOTES}]? [^\s{_QUOTES}]++ | [{_QUOTES}] )
    )
    """,
    re.VERBOSE,
)


class Phrase(NamedTuple):
    """Folded words that follow one another. They are not stemmed."""

    words: tuple[str, ...]
    is_prefix: bool = False
    """Whether the last word may go on."""


@dataclass(frozen=True, kw_only=True)
class TextFilter:
    """Passes a document that has every required phrase, and nothing that is excluded."""

    required: tuple[Phrase, ...] = ()
    excluded: tuple[Phrase, ...] = ()
    excluded_terms: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ParsedQuery:
    text: str
    """What models read. It has no operators and no excluded words."""
    language: str
    terms: dict[str, float]
    """The weight in BM25 of each term. Those of the required phrases are among them."""
    plain_terms: frozenset[str]
    """The terms that lie outside any operator."""
    text_filter: TextFilter | None = None

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return self.text_filter.required if self.text_filter else ()


class _Operator(NamedTuple):
    text: str
    is_excluded: bool
    is_quoted: bool
    is_prefix: bool


def parse(text: str, language: str, *, syntax: bool) -> ParsedQuery:
    plain_text, model_text, operators = _split(text) if syntax else (text, text, [])
    text_filter, phrase_terms = _read_operators(operators, language)
    if phrase_terms:
        plain_terms = terms_of(query_tokens(plain_text, language))
    else:
        plain_terms = analysis.query_terms(plain_text, language)
    terms = list(dict.fromkeys([*phrase_terms, *plain_terms]))[:MAX_QUERY_TERMS]
    return ParsedQuery(
        text=model_text,
        language=language,
        terms=dict.fromkeys(terms, 1.0),
        plain_terms=frozenset(plain_terms),
        text_filter=None if text_filter == TextFilter() else text_filter,
    )


def _split(text: str) -> tuple[str, str, list[_Operator]]:
    """Return the text outside the operators, the text for models, and the distinct operators."""
    plain_parts = []
    model_parts = []
    operators: dict[_Operator, None] = {}
    end = 0
    for part in _PART.finditer(text):
        stop_if_abandoned()
        operator = _operator(part)
        if operator:
            before = text[end : part.start()]
            plain_parts.append(before.strip())
            if not before and end:
                before = " "  # Two phrases that touch must not run together.
            model_parts.append(before.rstrip() if operator.is_excluded else before + operator.text)
            operators[operator] = None
            _check_size(len(operators))
            end = part.end()
    if not operators:
        return text, text, []
    plain_text = " ".join([*plain_parts, text[end:]])
    model_text = "".join([*model_parts, text[end:]]).strip()
    return plain_text, model_text, list(operators)


def _operator(part: re.Match[str]) -> _Operator | None:
    is_quoted = part["quoted"] is not None
    text = part["quoted"].strip() if is_quoted else part["bare"]
    without_star, star, rest = text.rpartition("*")
    ends_with_star = bool(star) and not rest.strip(",.;:!?)") and bool(without_star.strip("*"))
    if not (is_quoted or ends_with_star or part["minus"]):
        return None
    text = without_star.rstrip("*") if ends_with_star else text
    return _Operator(text, bool(part["minus"]), is_quoted, ends_with_star or bool(part["star"]))


def _read_operators(operators: list[_Operator], language: str) -> tuple[TextFilter, list[str]]:
    """Return the operators' filter, and the terms that rank the documents that pass it."""
    required = []
    excluded = []
    excluded_terms: list[str] = []
    terms = []
    word_count = 0
    for operator in operators:
        found = (token for token in analysis.tokens(operator.text, language) if token.word)
        words = list(islice(found, MAX_OPERATOR_WORDS + 1))
        word_count += len(words)
        _check_size(word_count)
        if not words:
            continue
        phrase = Phrase(tuple(token.word for token in words), operator.is_prefix)
        if not operator.is_excluded:
            required.append(phrase)
            terms += _ranking_terms(operator, words[-1], language)
        elif len(words) == 1 and not (operator.is_quoted or operator.is_prefix):
            excluded_terms += _excluded_terms(operator.text, words[0], language)
        else:
            excluded.append(phrase)
    text_filter = TextFilter(
        required=tuple(dict.fromkeys(required)),
        excluded=tuple(dict.fromkeys(excluded)),
        excluded_terms=tuple(dict.fromkeys(excluded_terms)),
    )
    return text_filter, terms


def _check_size(word_count: int) -> None:
    # Leaving some out would return documents that the query rules out.
    if word_count > MAX_OPERATOR_WORDS:
        raise InvalidInputError(
            f"A query's phrases, exclusions and prefixes may hold {MAX_OPERATOR_WORDS} words."
        )


def _ranking_terms(operator: _Operator, last_word: Token, language: str) -> list[str]:
    if not operator.is_prefix:
        return analysis.query_terms(operator.text, language)
    others = [token for token in query_tokens(operator.text, language) if token != last_word]
    return [last_word.word + PREFIX, *terms_of(others)]


def _excluded_terms(text: str, word: Token, language: str) -> tuple[str, ...]:
    """`-cats` rules out `cat` too, as `cats` would find it. `-IT` leaves `it`, and `-A+` `A`."""
    for token in analysis.tokens(text, language):
        if token.end > word.end:  # It is the word with its signs.
            return token.terms
    return word.terms[-1:] if word.terms[-1].endswith(CAPITALS) else word.terms
