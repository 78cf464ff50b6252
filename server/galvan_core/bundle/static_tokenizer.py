"""Tokenises many texts at once for a static model, whose speed is nearly all its tokenizer's."""

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.choices import Side
from galvan_core.bundle.manifest import damaged
from galvan_core.bundle.piecewise import NOT_TEXT
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_core.support.batching import batched
from galvan_core.support.errors import InvalidInputError

_BATCH_TEXTS = 256
# A batch takes about this much memory to tokenise. model2vec has tokenizers of its own for
# WordPiece and Unigram, and gives other kinds to the tokenizers library, which takes far more.
_BATCH_BYTES = 2**24
_BYTES_PER_CHARACTER = 16
_LIBRARY_BYTES_PER_CHARACTER = 400
_MAX_WORD_CHARACTERS = 100  # To WordPiece, a longer word is unknown.


@dataclass(frozen=True)
class PackedTokens:
    """Some inputs. Input `n` has the ids from `starts[n]` up to `ends[n]`."""

    ids: NDArray[np.int32]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    is_truncated: NDArray[np.bool_]

    @classmethod
    def of(cls, inputs: Sequence[Tokens]) -> Self:
        lengths = np.array([len(tokens) for tokens in inputs], np.int64)
        ends = np.cumsum(lengths)
        ids = np.concatenate([tokens.ids for tokens in inputs], dtype=np.int32)
        return cls(ids, ends - lengths, ends, np.array([tokens.truncated > 0 for tokens in inputs]))

    def without(self, token_id: int) -> "PackedTokens":
        is_kept = self.ids != token_id
        positions = np.concatenate([[0], np.cumsum(is_kept)])
        starts, ends = positions[self.starts], positions[self.ends]
        return PackedTokens(self.ids[is_kept], starts, ends, self.is_truncated)

    def __len__(self) -> int:
        return len(self.starts)


class StaticTokenizer:
    """model2vec drops unknown tokens, and cuts a text by its characters before it tokenises.

    Its models get its own tokenizer, which does both and is many times as fast.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._model2vec = None
        if tokenizer.bundle.manifest.is_model2vec:
            import model2vec_rs

            try:
                self._model2vec = model2vec_rs.Tokenizer.from_str(tokenizer.backend.to_str())
            except (RuntimeError, ValueError) as error:
                raise damaged(tokenizer.bundle.path, error) from error
            ascii_words = " ".join(character * 2 for character in string.printable.strip())
            ascii_ids = tokenizer.backend.encode(ascii_words).ids
            self._knows_ascii = self._model2vec.unk_token_id not in ascii_ids

    def encode(
        self,
        texts: Sequence[str],
        *,
        prompt: str = "",
        known_prompts: tuple[str, ...] = (),
        side: Side | None = None,
        limit: int | None = None,
    ) -> Iterator[PackedTokens]:
        """Yield the texts in batches. The arguments are those of `Tokenizer.encode`."""
        tokenizer = self._tokenizer
        if self._model2vec and not (prompt or limit or tokenizer.keeps_end(side)):
            try:
                yield from self._encode_with_model2vec(list(texts))
            except (TypeError, UnicodeError) as error:
                raise InvalidInputError(NOT_TEXT) from error
            return
        unknown_id = self._model2vec.unk_token_id if self._model2vec else None
        for batch in batched(texts, _BATCH_TEXTS):
            inputs = tokenizer.encode(
                batch, prompt=prompt, known_prompts=known_prompts, side=side, limit=limit
            )
            packed = PackedTokens.of(inputs)
            yield packed if unknown_id is None else packed.without(unknown_id)

    def _encode_with_model2vec(self, texts: list[str]) -> Iterator[PackedTokens]:
        """No Python runs for a short text."""
        model2vec = self._model2vec
        assert model2vec
        max_tokens = self._tokenizer.token_budget
        max_characters = max_tokens * model2vec.median_token_length
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        uses_library = model2vec.backend == "tokenizers"
        cost = _LIBRARY_BYTES_PER_CHARACTER if uses_library else _BYTES_PER_CHARACTER
        sizes = (np.minimum(lengths, max_characters) + 1) * cost
        for part in _parts(sizes):
            self._tokenizer.guard.check_cancelled()
            batch = texts[part]
            with self._tokenizer.guard.borrowing(int(sizes[part].sum())):
                ids, offsets = model2vec.tokenize(batch, max_tokens)
                counts = np.diff(offsets)
                # model2vec does not say what it truncated, so a text in doubt is counted whole.
                is_truncated = lengths[part] > max_characters
                is_long = ~is_truncated & (counts + lengths[part] >= max_tokens)
                in_doubt = [
                    index
                    for index in np.flatnonzero(is_long).tolist()
                    if counts[index] + self._most_unknown_tokens(batch[index]) >= max_tokens
                ]
                if in_doubt:
                    _, whole_offsets = model2vec.tokenize([batch[index] for index in in_doubt])
                    is_truncated[in_doubt] = np.diff(whole_offsets) > counts[in_doubt]
            yield PackedTokens(ids, offsets[:-1], offsets[1:], is_truncated)

    def _most_unknown_tokens(self, text: str) -> int:
        """They use up the length limit before they are dropped."""
        if not self._knows_ascii:
            return len(text)
        other_bytes = 0 if text.isascii() else len(text.encode()) - len(text)
        return other_bytes + len(text) // _MAX_WORD_CHARACTERS


def _parts(sizes: NDArray[np.int64]) -> Iterator[slice]:
    """Divide the texts into runs of at most `_BATCH_BYTES`, or of one text."""
    totals = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        highest_total = totals[start] - sizes[start] + _BATCH_BYTES
        end = max(int(np.searchsorted(totals, highest_total, side="right")), start + 1)
        yield slice(start, end)
        start = end
