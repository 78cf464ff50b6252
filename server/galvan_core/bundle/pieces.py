"""Cuts a long text into pieces whose tokens, laid end to end, are those of the whole text.

Tokenising takes hundreds of times a text's memory, so a long text is never tokenised at once. A
model never joins two words, so a cut between words changes no token. Each tokenizer has its own
idea of a word, and so the tokenizer itself is asked, on the few characters around a cut.
"""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import tokenizers

_PIECE_CHARACTERS = 4096
_PROBE_CHARACTERS = 128  # A cut is sought in this many characters, and then in more at a time.
_PROBE_MARGIN = 24  # The tokenizer also sees this many on each side.
_TRIES_PER_PROBE = 3

# This is the library's peak memory, measured with WordPiece, byte-level BPE and Unigram models.
_MEMORY_PER_BYTE = 130
_MEMORY_PER_TOKEN = 130
_MEMORY_PER_WORD = 300
_MEMORY_PER_SHORT_PIECE_BYTE = 200  # Short pieces are tokenised in turn, and only tokens pile up.

EXACT_MEMORY = 2**29
"""A piece with no place to cut may need this much memory. A longer one is cut within a word."""
ROUGH_MEMORY = 2**22
"""This takes its place where a few wrong tokens do no harm."""


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    start: int
    """Where the piece begins in the whole text."""
    repeated_tokens: int
    """A piece begins with the character before its cut, which gives this many tokens to drop.

    Some tokenizers treat the start of a text differently, and that character takes the effect.
    """
    memory: int
    """How many bytes tokenising it takes."""
    is_last: bool


class _Cut(NamedTuple):
    position: int
    repeated_tokens: int | None = None
    """None means that the next piece repeats no character."""


class _Token(NamedTuple):
    id: int
    start: int
    end: int
    begins_word: bool


class Cutter:
    def __init__(self, backend: tokenizers.Tokenizer, check_cancelled: Callable[[], None]) -> None:
        self._backend = backend
        self._check_cancelled = check_cancelled
        self._pairs_in_added_tokens = {
            first + second
            for token in backend.get_added_tokens_decoder().values()
            for first, second in pairwise(token.content.lower())
        }

    def pieces(self, text: str, *, from_end: bool, max_memory: int) -> Iterator[Piece]:
        """Yield at least one piece. Each cut is sought only when its piece is wanted."""
        if len(text) <= _PIECE_CHARACTERS:
            yield Piece(text, 0, 0, _size(text) * _MEMORY_PER_SHORT_PIECE_BYTE, is_last=True)
            return
        cut = _Cut(len(text) if from_end else 0)
        last_position = 0 if from_end else len(text)
        while cut.position != last_position:
            next_cut, memory = self._next_cut(text, cut.position, from_end, max_memory)
            left, right = (next_cut, cut) if from_end else (cut, next_cut)
            start = left.position if left.repeated_tokens is None else left.position - 1
            is_last = next_cut.position == last_position
            repeated_tokens = left.repeated_tokens or 0
            yield Piece(text[start : right.position], start, repeated_tokens, memory, is_last)
            cut = next_cut

    def _next_cut(
        self, text: str, origin: int, from_end: bool, max_memory: int
    ) -> tuple[_Cut, int]:
        """Return the cut that ends the piece at `origin`, and the memory that the piece takes."""
        direction = -1 if from_end else 1
        position = max(origin + direction * _PIECE_CHARACTERS, 0)
        start, end = sorted((origin, position))
        memory = _size(text[start:end]) * _MEMORY_PER_SHORT_PIECE_BYTE
        width = _PROBE_CHARACTERS
        while (remaining := position if from_end else len(text) - position) > _PROBE_CHARACTERS:
            self._check_cancelled()
            width = min(width, remaining - _PROBE_MARGIN, _PIECE_CHARACTERS)
            start, end = sorted((position, position + direction * width))
            probe = text[start - _PROBE_MARGIN : end + _PROBE_MARGIN]
            encoding = self._encode(probe)
            words = len(set(encoding.word_ids))
            memory += self._memory(probe, len(encoding), words) * width // len(probe)
            if memory > max_memory:
                return _Cut(position), max_memory
            if words > 1 and (cut := self._cut_within(text, start, end, encoding)):
                return cut, memory
            position += direction * width
            width *= 2
        return _Cut(0 if from_end else len(text)), memory

    def _cut_within(
        self, text: str, start: int, end: int, probe: tokenizers.Encoding
    ) -> _Cut | None:
        """Return the end of a word at which cutting leaves the tokens on both sides as they are."""
        probe_start = start - _PROBE_MARGIN
        tokens = _tokens(probe, probe_start)
        word_ends = (
            (index, before.end)
            for index, (before, after) in enumerate(pairwise(tokens), start=1)
            if after.begins_word and start <= before.end < end and self._may_cut(text, before.end)
        )
        for index, position in islice(word_ends, _TRIES_PER_PROBE):
            left = _tokens(self._encode(text[probe_start:position]), probe_start)
            right = _tokens(self._encode(text[position - 1 : end + _PROBE_MARGIN]), position - 1)
            repeated_tokens = len(right) - len(tokens[index:])
            if left == tokens[:index] and right[repeated_tokens:] == tokens[index:]:
                return _Cut(position, repeated_tokens)
        return None

    def _may_cut(self, text: str, position: int) -> bool:
        """Rule out what can reach further than a probe sees.

        An added token can swallow any run of white space before it, or repeat in step with the
        start of a run. A letter can combine with a mark that comes after any number of others.
        """
        before = text[position - 1]
        after = text[position]
        return not (
            before.isspace()
            or (before + after).lower() in self._pairs_in_added_tokens
            or unicodedata.category(after).startswith("M")
        )

    def _encode(self, text: str) -> tokenizers.Encoding:
        encoding: tokenizers.Encoding
        (encoding,) = self._backend.encode_batch([text], add_special_tokens=False)
        return encoding

    def _memory(self, text: str, tokens: int, words: int) -> int:
        size = _size(text)
        if self._backend.normalizer is not None:  # It can make a character ten times as long.
            size = max(size, _size(self._backend.normalizer.normalize_str(text)))
        return size * _MEMORY_PER_BYTE + tokens * _MEMORY_PER_TOKEN + words * _MEMORY_PER_WORD


def _tokens(encoding: tokenizers.Encoding, shift: int) -> list[_Token]:
    word_pairs = pairwise([None, *encoding.word_ids])
    return [
        _Token(id_, start + shift, end + shift, word != previous_word)
        for id_, (start, end), (previous_word, word) in zip(
            encoding.ids, encoding.offsets, word_pairs, strict=True
        )
    ]


def _size(text: str) -> int:
    return len(text.encode())
