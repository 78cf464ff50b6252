"""Finds where a query's words are in a passage."""

from collections import defaultdict, deque
from collections.abc import Iterator

from galvan.engine.caller import current_caller
from galvan.search import analysis
from galvan.search.analysis import Token
from galvan.search.syntax import ParsedQuery, Phrase
from galvan_core.support.arrays import Span

# A word or a phrase may cross a passage's edge, so the text around the passage is read too.
_MARGIN = 256
_MARGIN_PER_WORD = 64
_MEMORY_PER_SPAN = 256
_SPANS_PER_CLAIM = 1024


def find(text: str, passage: Span, query: ParsedQuery) -> list[Span]:
    """Return the matching words' offsets in `text`, in order. Those that touch are merged."""
    start, end = passage
    longest = max((len(phrase.words) for phrase in query.phrases), default=1)
    margin = _MARGIN + _MARGIN_PER_WORD * (longest - 1)
    offset = max(start - margin, 0)
    spans: set[Span] = set()
    claimed = 0
    for token in _matches(text[offset : end + margin], query, longest):
        span = (max(offset + token.start, start), min(offset + token.end, end))
        if span[0] < span[1]:
            spans.add(span)
        if len(spans) > claimed + _SPANS_PER_CLAIM:
            current_caller().memory.reserve(_MEMORY_PER_SPAN * _SPANS_PER_CLAIM)
            claimed += _SPANS_PER_CLAIM
    current_caller().memory.reserve(_MEMORY_PER_SPAN * (len(spans) - claimed))
    return _merged(sorted(spans))


def _matches(text: str, query: ParsedQuery, longest: int) -> Iterator[Token]:
    # Only the phrases whose last word begins as a word does can end at that word.
    phrases = defaultdict(list)
    for phrase in query.phrases:
        phrases[phrase.words[-1][0]].append(phrase)
    recent: deque[Token] = deque(maxlen=longest)
    for token in analysis.tokens(text, query.language):
        if not query.plain_terms.isdisjoint(token.terms):
            yield token
        if phrases and token.word:
            recent.append(token)
            for phrase in phrases.get(token.word[0], ()):
                yield from _phrase_at_end(recent, phrase)


def _phrase_at_end(recent: deque[Token], phrase: Phrase) -> list[Token]:
    last = recent[-1].word
    ends_here = last.startswith(phrase.words[-1]) if phrase.is_prefix else last == phrase.words[-1]
    if not ends_here or len(recent) < len(phrase.words):
        return []
    found = [recent[-1]]
    for distance in range(2, len(phrase.words) + 1):
        if recent[-distance].word != phrase.words[-distance]:
            return []
        found.append(recent[-distance])
    return found


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in spans:
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
