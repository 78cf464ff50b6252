"""Splits a document of any length into passages that the model reads whole."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Self

from semantic_text_splitter import TextSplitter

from galvan.data.documents import with_title
from galvan.data.outline import Outline
from galvan.engine.caller import stop_if_abandoned
from galvan.search.sections import Part, parts, stripped
from galvan.search.settings import Chunking
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.support.arrays import Span

Chunk = tuple[Span, str]
"""A passage's span in the document's text, and the text that the model reads for it."""

JOIN_TOKENS = 3
"""A passage can take a few more tokens after a title or prompt than it does alone."""

_WINDOW_PASSAGES = 4
_MAX_HEADING_SHARE = 0.25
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

    def less(self, tokens: int) -> "Layout":
        budget = self.budget - tokens
        return Layout(self.title, budget, min(self.overlap, budget // 2))


def window_characters(chunking: Chunking) -> int:
    """Return the most characters that are split at once, and so the most in a passage."""
    assert chunking.tokens
    return _WINDOW_PASSAGES * chunking.tokens * _MAX_CHARACTERS_PER_TOKEN


def split(
    title: str | None,
    text: str,
    tokenizer: Tokenizer,
    chunking: Chunking,
    outline: Outline | None = None,
) -> Iterator[Chunk]:
    """Split at the outline's sections, then at paragraphs, at sentences, and at last at words."""
    layout = Layout.of(title, tokenizer, chunking)
    max_characters = window_characters(chunking)
    if outline is None:
        spans = _spans(text, tokenizer, layout, max_characters)
        chunks = (((start, end), text[start:end]) for start, end in spans)
    else:
        splitter = _PartSplitter(text, outline, tokenizer, max_characters)
        chunks = (chunk for part in parts(text, outline) for chunk in splitter.split(part, layout))
    is_blank = True
    for span, passage in chunks:
        is_blank = False
        yield span, with_title(layout.title, passage)
    if is_blank:
        yield (0, len(text)), layout.title or ""
    if title and title != layout.title:
        # Passages carry only the start of a long title. The whole title is embedded separately.
        for _, part in split(None, title, tokenizer, chunking):
            yield (0, 0), part


@dataclass(frozen=True)
class _PartSplitter:
    """Splits the parts of a document that has an outline."""

    text: str
    outline: Outline
    tokenizer: Tokenizer
    max_characters: int

    def split(self, part: Part, layout: Layout) -> Iterator[Chunk]:
        """Yield passages without the title. The heading goes before each one that lacks it."""
        stop_if_abandoned()
        heading = part.section.heading if part.section.heading != layout.title else None
        heading_tokens = self.tokenizer.count(heading) + 1 if heading else 0
        if heading_tokens > layout.budget * _MAX_HEADING_SHARE:
            heading = None
            heading_tokens = 0
        for start, end in self._part_spans(part, layout, heading_tokens):
            has_heading = start < part.body
            yield (start, end), with_title(None if has_heading else heading, self.text[start:end])

    def _part_spans(self, part: Part, layout: Layout, heading_tokens: int) -> Iterator[Span]:
        under_heading = layout.less(heading_tokens)
        has_opening = part.start < part.body
        if self._count(part.start, part.end) <= (layout if has_opening else under_heading).budget:
            yield part.start, part.end
            return
        text_start, _ = stripped(self.text, part.body, part.end)
        opening_tokens = self._count(part.start, text_start) + 1
        if not part.start < part.body < part.end or opening_tokens > layout.budget // 2:
            yield from self._split(part.start, part.end, under_heading, under_heading.budget)
            return

        # Room is left for the opening headings, so that they do not become a passage alone.
        prose = layout.less(max(heading_tokens, int(opening_tokens)))
        spans = self._split(part.body, part.end, prose, under_heading.budget)
        first = list(islice(spans, 1))
        yield from self._as_one([(part.start, part.body), *first], layout.budget)
        yield from spans

    def _split(self, start: int, end: int, prose: Layout, block_budget: int) -> Iterator[Span]:
        """Join neighbouring pieces while they fit, so that a block stays with the text near it."""
        group: list[Span] = []
        total = 0.0
        for piece_start, piece_end in self._pieces(start, end, prose, block_budget):
            follows_group = bool(group) and group[-1][1] <= piece_start
            if follows_group and piece_end - group[0][0] <= self.max_characters:
                total += self._count(group[-1][1], piece_end)
                if total <= prose.budget:
                    group.append((piece_start, piece_end))
                    continue
            yield from self._as_one(group, prose.budget)
            group = [(piece_start, piece_end)]
            total = self._count(piece_start, piece_end)
        yield from self._as_one(group, prose.budget)

    def _pieces(self, start: int, end: int, prose: Layout, block_budget: int) -> Iterator[Span]:
        """Yield each block that fits, and the passages of the text between those."""
        blocks = self.outline.blocks
        first = bisect_right(blocks, start, key=lambda block: block[1])
        last = bisect_left(blocks, end, key=lambda block: block[0])
        for block in blocks[first:last]:
            stop_if_abandoned()
            block_start = max(block[0], start)
            block_end = min(block[1], end)
            is_blank = not self.text[block_start:block_end].strip()
            if not is_blank and self._count(block_start, block_end) <= block_budget:
                yield from self._prose(start, block_start, prose)
                yield block_start, block_end
                start = block_end
        yield from self._prose(start, end, prose)

    def _prose(self, start: int, end: int, layout: Layout) -> Iterator[Span]:
        start, end = stripped(self.text, start, end)
        if start < end and self._count(start, end) <= layout.budget:
            yield start, end
            return
        prose = self.text[start:end]
        for first, last in _spans(prose, self.tokenizer, layout, self.max_characters):
            yield start + first, start + last

    def _as_one(self, spans: list[Span], budget: int) -> list[Span]:
        """Join spans if they fit. With some tokenizers, they take more tokens than their sum."""
        if len(spans) > 1 and self._count(spans[0][0], spans[-1][1]) <= budget:
            return [(spans[0][0], spans[-1][1])]
        return spans

    def _count(self, start: int, end: int) -> float:
        """Count a span's tokens. It is infinite if the span has too many characters or spaces."""
        if end - start > self.max_characters:
            return math.inf
        text = self.text[start:end]
        return math.inf if _LONG_GAP.search(text) else self.tokenizer.count(text)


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
