"""Turns text into the token ids that a bundle's model takes.

Truncation is done here, not by the tokenizers library. That library builds every piece that was
cut off, and for a pair every combination of them, and its side is fixed for all callers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import tokenizers
from numpy.typing import NDArray

from galvan_core.bundle.choices import Side
from galvan_core.bundle.manifest import TOKENIZER, Bundle, damaged
from galvan_core.support.batching import batched
from galvan_core.support.errors import InvalidInputError, ModelError

# Before truncation, an encoding takes forty times the memory of its text.
_BATCH_CHARACTERS = 100_000
_MIN_CHARACTERS_PER_THREAD = 4096
_NOT_TEXT = "Every text must be a string of valid Unicode."


@dataclass(frozen=True, slots=True)
class Tokens:
    """One input to a model, with its special tokens."""

    ids: NDArray[np.int32]
    second_segment: int = 0
    """How many of the last tokens have token type 1."""
    unpooled_prefix: int = 0
    """How many of the first tokens pooling leaves out."""
    truncated: int = 0
    """How many tokens truncation removed."""

    def __len__(self) -> int:
        return len(self.ids)


class Tokenizer:
    def __init__(
        self,
        bundle: Bundle,
        *,
        threads: int = 1,
        check_cancelled: Callable[[], None] = lambda: None,
    ) -> None:
        """`check_cancelled` is called between pieces of long work, and may raise to stop it."""
        self._threads = threads
        self._helpers = ThreadPoolExecutor(max(1, threads - 1), "galvan-tokenizer")
        self._check_cancelled = check_cancelled
        self._usage = bundle.manifest
        try:
            self.backend = tokenizers.Tokenizer.from_file(str(bundle.path / TOKENIZER))
        except Exception as error:  # The tokenizers library raises nothing narrower.
            raise damaged(bundle.path, error) from error

        self.prefix_ids, self.suffix_ids = _special_ids(self.backend.encode("a"))
        self.token_budget = self._usage.max_length - len(self.prefix_ids) - len(self.suffix_ids)
        """How many tokens of text fit in one input."""

        pair = self.backend.encode("a", "b")
        self._pair_special_ids = _special_ids(pair)
        self.pair_token_budget = self._usage.max_length - sum(map(len, self._pair_special_ids))
        self._has_token_types = self._usage.token_types and 1 in pair.type_ids
        # Token type 1 covers the second text and, by the template, some special tokens.
        self._second_segment_specials = sum(pair.type_ids) - pair.sequence_ids.count(1)

        for prompt in self._usage.prompts.values():
            if self.count(prompt) > self.token_budget // 2:
                raise ModelError(
                    "A prompt takes over half of the length limit. Raise --max-length."
                )

    def split(
        self, texts: Iterable[str], *, offsets: bool = False
    ) -> Iterator[tokenizers.Encoding]:
        """Yield each whole text's encoding, with no special tokens. Offsets take more time."""
        try:
            for batch in batched(texts, weight=len, max_weight=_BATCH_CHARACTERS):
                self._check_cancelled()
                yield from self._split_batch(batch, offsets)
        except (TypeError, UnicodeError) as error:
            raise InvalidInputError(_NOT_TEXT) from error

    def _split_batch(self, texts: list[str], offsets: bool) -> list[tokenizers.Encoding]:
        """Many texts are shared between threads, since the workers may be waiting for them."""
        encode = self.backend.encode_batch if offsets else self.backend.encode_batch_fast
        share = max(sum(map(len, texts)) / self._threads, _MIN_CHARACTERS_PER_THREAD)
        parts = list(batched(texts, weight=len, max_weight=share))
        futures: dict[int, Future[list[tokenizers.Encoding]]] = {}
        with suppress(RuntimeError):  # A pool takes no work once the main thread has ended.
            for index, part in enumerate(parts[1:], start=1):
                futures[index] = self._helpers.submit(encode, part, add_special_tokens=False)
        encodings = []
        for index, part in enumerate(parts):
            # A part that no helper has begun is done here, so no request waits behind another.
            if index not in futures or futures[index].cancel():
                encodings += encode(part, add_special_tokens=False)
            else:
                encodings += futures[index].result()
        return encodings

    def count(self, text: str) -> int:
        return len(next(self.split([text]))) if text else 0

    def encode(
        self,
        texts: Sequence[str],
        *,
        prompt: str = "",
        known_prompts: tuple[str, ...] = (),
        side: Side | None = None,
        limit: int | None = None,
        known_ids: Mapping[str, list[int]] | None = None,
    ) -> list[Tokens]:
        """Encode each text after the prompt, truncated to the model's limit or to `limit` tokens.

        A text that starts with one of `known_prompts` has its prompt already, and gets no other.
        `known_ids` holds what `split` has already given for some texts with their prompts.
        """
        if not all(isinstance(text, str) for text in texts):
            raise InvalidInputError(_NOT_TEXT)
        prompt_lengths = {known: self.count(known) for known in (prompt, *known_prompts)}
        written_prompts = [next(filter(text.startswith, known_prompts), "") for text in texts]
        prompted_texts = [
            text if written else prompt + text
            for text, written in zip(texts, written_prompts, strict=True)
        ]
        known_ids = known_ids or {}
        encodings = self.split(text for text in prompted_texts if text not in known_ids)
        inputs = []
        for text, written in zip(prompted_texts, written_prompts, strict=True):
            ids = known_ids[text] if text in known_ids else next(encodings).ids
            inputs.append(self._build_input(ids, prompt_lengths[written or prompt], side, limit))
        return inputs

    def _build_input(
        self, ids: list[int], prompt_length: int, side: Side | None, limit: int | None
    ) -> Tokens:
        """Truncate the ids of a prompt and a text, keeping the prompt, and add special tokens."""
        budget = self.token_budget
        if limit is not None:
            budget = min(budget, prompt_length + limit)
        prompt_ids = ids[: min(prompt_length, budget)]
        text_ids = self._truncate(ids[len(prompt_ids) :], budget - len(prompt_ids), side)
        pooling = self._usage.pooling
        skips_prompt = prompt_length > 0 and pooling is not None and not pooling.include_prompt
        return Tokens(
            np.array(self.prefix_ids + prompt_ids + text_ids + self.suffix_ids, np.int32),
            unpooled_prefix=len(self.prefix_ids) + prompt_length if skips_prompt else 0,
            truncated=len(ids) - len(prompt_ids) - len(text_ids),
        )

    def encode_pairs(
        self,
        pairs: Sequence[tuple[str, str]],
        *,
        side: Side | None = None,
        limit: int | None = None,
    ) -> list[Tokens]:
        """Encode each pair as one input, truncating the longer text first.

        `limit` is the most tokens that the second text may keep.
        """
        # A query stands in every pair of a request, and is tokenised only once.
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        lengths = {}
        ids = {}
        for text, encoding in zip(texts, self.split(texts), strict=True):
            lengths[text] = len(encoding)
            ids[text] = self._truncate(encoding.ids, self.pair_token_budget, side)

        inputs = []
        for first, second in pairs:
            second_length = min(lengths[second], limit) if limit else lengths[second]
            first_kept, second_kept = _longest_first(
                self.pair_token_budget, lengths[first], second_length
            )
            first_ids = self._truncate(ids[first], first_kept, side)
            second_ids = self._truncate(ids[second], second_kept, side)
            truncated = lengths[first] + lengths[second] - first_kept - second_kept
            inputs.append(self.join(first_ids, second_ids, truncated))
        return inputs

    def join(self, first: list[int], second: list[int], truncated: int = 0) -> Tokens:
        """Build the input for a pair whose texts fit the limit already."""
        before, between, after = self._pair_special_ids
        ids = np.array(before + first + between + second + after, np.int32)
        second_segment = len(second) + self._second_segment_specials if self._has_token_types else 0
        return Tokens(ids, second_segment=second_segment, truncated=truncated)

    def second_start(self, first: list[int]) -> int:
        """Return the position at which `join` puts the second text."""
        before, between, _ = self._pair_special_ids
        return len(before) + len(first) + len(between)

    def decode(self, ids: Sequence[int], *, special: bool = False) -> str:
        if any(self.backend.id_to_token(token_id) is None for token_id in set(ids)):
            raise InvalidInputError("A token id is not in this model's vocabulary.")
        return str(self.backend.decode(list(ids), skip_special_tokens=not special))

    def _truncate(self, ids: list[int], length: int, side: Side | None) -> list[int]:
        if len(ids) <= length:
            return ids
        if (side or self._usage.truncation_side) == "left":
            return ids[len(ids) - length :]
        return ids[:length]


def _special_ids(encoding: tokenizers.Encoding) -> list[list[int]]:
    """Return the runs of special tokens before, between and after an encoding's texts."""
    runs: list[list[int]] = [[] for _ in range(encoding.n_sequences + 1)]
    texts_passed = 0
    for token_id, text_index in zip(encoding.ids, encoding.sequence_ids, strict=True):
        if text_index is None:
            runs[texts_passed].append(token_id)
        else:
            texts_passed = text_index + 1
    return runs


def _longest_first(budget: int, first: int, second: int) -> tuple[int, int]:
    """Return how many tokens each text of a pair keeps, by transformers' rule of that name."""
    if first + second <= budget:
        return first, second
    shorter = min(first, second, budget // 2)
    longer = budget - shorter
    return (shorter, longer) if first <= second else (longer, shorter)
