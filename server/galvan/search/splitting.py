"""Splits a document of any length into passages that the model reads whole."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Self

from semantic_text_splitter import TextSplitter

from galvan.data.documents import with_title
from galvan.engine.caller import stop_if_abandoned
from galvan.search.settings import Chunking
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.support.arrays import Span

Chunk = tuple[Span, str]
"""A passage's span in the document's text, and the text that the model reads for it."""

JOIN_TOKENS = 3
"""A passage can take a few more tokens after a title or prompt than it does alone."""

_WINDOW_PASSAGES = 4
# White space and unknown words give few tokens, so lengths are bounded in characters as well.
_MAX_CHARACTERS_PER_TOKEN = 16
# The splitter's time is quadratic in a run of white space, so no window holds a long one.
_LONG_GAP = re.compile(r"(?<!\s)\s{1000,}")
# Work is the number of characters that the splitter has asked to have counted.
_MAX_WORK_PER_TOKEN = 400
_WORK_PER_CALL = 30


@dataclass(frozen=True)
class Layout:
    """How the passages of one document spend their tokens."""

    title: str | None
    """Every passage begins with this, which is only the start of a long title."""
    budget: int
    """The most tokens of the text in a passage."""
    overlap: int

    @classmethod
    def of(cls, title: str | None, tokenizer: Tokenizer, chunking: Chunking) -> Self:
        assert chunking.tokens
        if title:
            max_title_tokens = chunking.tokens // 2
            title = title[: max_title_tokens * _MAX_CHARACTERS_PER_TOKEN]
            starts = islice(_token_starts(title, tokenizer), max_title_tokens, None)
            title = title[: next(starts, None)]
        budget = max(chunking.tokens - tokenizer.count(title or "") - JOIN_TOKENS, 2)
        return cls(title, budget, min(chunking.overlap or 0, budget // 2))


def window_characters(chunking: Chunking) -> int:
    """Return the most characters that are split at once, and so the most in a passage."""
    assert chunking.tokens
    return _WINDOW_PASSAGES * chunking.tokens * _MAX_CHARACTERS_PER_TOKEN


def split(
    title: str | None, text: str, tokenizer: Tokenizer, chunking: Chunking
) -> Iterator[Chunk]:
    """Split at paragraphs if they fit, otherwise at sentences, and otherwise at words."""
    layout = Layout.of(title, tokenizer, chunking)
    is_blank = True
    for start, end in _spans(text, tokenizer, layout, window_characters(chunking)):
        is_blank = False
        yield (start, end), with_title(layout.title, text[start:end])
    if is_blank:
        yield (0, len(text)), layout.title or ""
    if title and title != layout.title:
        # Passages carry only the start of a long title. The whole title is embedded separately.
        for _, part in split(None, title, tokenizer, chunking):
            yield (0, 0), part


def _spans(text: str, tokenizer: Tokenizer, layout: Layout, max_characters: int) -> Iterator[Span]:
    """Split one window at a time, because the splitter takes quadratic time on unbroken text."""
    window_tokens = _WINDOW_PASSAGES * layout.budget
    unread_starts = _token_starts(text, tokenizer)
    starts: list[int] = []  # These are of the tokens that begin after the window does.
    window_start = 0
    while window_start < len(text):
        stop_if_abandoned()
        del starts[: bisect_right(starts, window_start)]
        later_starts = (start for start in unread_starts if start > window_start)
        starts += islice(later_starts, window_tokens + 1 - len(starts))
        window_end = starts[window_tokens] if len(starts) > window_tokens else len(text)
        window_end = min(window_end, window_start + max_characters)
        window = text[window_start:window_end]
        gap = _LONG_GAP.search(window)
        if gap:
            window = window[: gap.start()]
            window_end = window_start + gap.end()

        tokens = bisect_left(starts, window_start + len(window)) + 1
        spans = [
            (window_start + start, window_start + end)
            for start, end in _window_spans(window, tokens, tokenizer, layout)
        ]
        if window_end < len(text) and len(spans) > 1 and not gap:
            # The window cut the last passage short, so the next window begins with that passage.
            window_start, _ = spans.pop()
        else:
            window_start = window_end
        yield from spans


class _TooMuchWorkError(Exception):
    """The splitter is creeping through text that has few tokens, and has been stopped."""


def _window_spans(window: str, tokens: int, tokenizer: Tokenizer, layout: Layout) -> Iterator[Span]:
    count = cache(tokenizer.count)
    work_left = tokens * _MAX_WORK_PER_TOKEN

    def size(text: str) -> int:
        nonlocal work_left
        work_left -= len(text) + _WORK_PER_CALL
        if work_left < 0:
            raise _TooMuchWorkError
        return count(text)

    splitter = TextSplitter.from_callback(size, layout.budget, layout.overlap)
    try:
        passages = splitter.chunk_indices(window)
    except _TooMuchWorkError:
        passages = TextSplitter(len(window)).chunk_indices(window)
    for start, passage in passages:
        yield from _halves(passage, start, count, layout.budget)


def _halves(text: str, start: int, count: Callable[[str], int], budget: int) -> Iterator[Span]:
    """Divide a text by its characters, with no overlap, until each part fits."""
    if len(text) == 1 or count(text) <= budget:
        yield start, start + len(text)
        return
    for offset, part in TextSplitter((len(text) + 1) // 2).chunk_indices(text):
        yield from _halves(part, start + offset, count, budget)


def _token_starts(text: str, tokenizer: Tokenizer) -> Iterator[int]:
    for piece in next(tokenizer.piecewise.encode([text], offsets=True, exact=False)):
        for start, _ in piece.offsets:
            yield start
