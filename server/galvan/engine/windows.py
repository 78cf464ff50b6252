"""Reads a text of any length through overlapping windows, for outputs that have one row a token."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from tokenizers import Encoding

from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_core.support.arrays import Floats, Span


def windows(length: int, room: int, overlap: int) -> list[Span]:
    """Token ranges of up to `room` that cover `length`, each sharing `overlap` with the next."""
    starts = range(0, max(length - overlap, 1), room - overlap)
    return [(start, min(start + room, length)) for start in starts]


@dataclass(frozen=True)
class TextEncoding:
    """A text's tokens, with each one's place in the text and its word's number."""

    text: str
    prompt: list[int]
    ids: list[int]
    offsets: list[Span]
    words: list[int | None]

    @classmethod
    def of(cls, text: str, encoding: Encoding, prompt: str = "") -> Self:
        """`encoding` is of the prompt and the text together, as the model would be given them."""
        shift, places = len(prompt), encoding.offsets
        first = next((i for i, (_, end) in enumerate(places) if end > shift), len(places))
        first = first if prompt else 0
        offsets = [_trim(text, max(start - shift, 0), end - shift) for start, end in places[first:]]
        ids = encoding.ids
        return cls(text, ids[:first], ids[first:], offsets, encoding.word_ids[first:])

    def inputs(self, tokenizer: Tokenizer) -> list[Tokens]:
        before = tokenizer.prefix_ids + self.prompt
        return [
            Tokens(np.array(before + self.ids[start:end] + tokenizer.suffix_ids, np.int32))
            for start, end in self._windows(tokenizer)
        ]

    def stitch(self, tokenizer: Tokenizer, outputs: Iterator[Floats]) -> Floats:
        """One row a token, from the window in which it has most context on both sides."""
        spans = self._windows(tokenizer)
        cuts = [0, *((end + start) // 2 for (_, end), (start, _) in pairwise(spans)), len(self.ids)]
        lead = len(tokenizer.prefix_ids) + len(self.prompt)
        parts = [
            next(outputs)[lead + first - start : lead + last - start]
            for (start, _), (first, last) in zip(spans, pairwise(cuts), strict=True)
        ]
        return np.concatenate(parts)

    def _windows(self, tokenizer: Tokenizer) -> list[Span]:
        room = tokenizer.token_budget - len(self.prompt)
        return windows(len(self.ids), room, min(room // 4, 128))


def _trim(text: str, start: int, end: int) -> Span:
    """Some tokenizers count the space before a word as part of its first token."""
    return end - len(text[start:end].lstrip()), end
