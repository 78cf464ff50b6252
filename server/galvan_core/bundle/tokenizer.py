"""Turns text into the token ids that a bundle's graphs take.

Cutting is done here, not by the tokenizers library: it would build every piece that was cut off,
and for a pair every combination of them, and its side is fixed for all callers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import tokenizers
from numpy.typing import NDArray

from galvan_core.bundle.manifest import TOKENIZER, Bundle, damaged
from galvan_core.support.errors import InvalidInputError, ModelError

Side = Literal["left", "right"]


@dataclass(frozen=True, slots=True)
class Tokens:
    """One input to a graph, special tokens included."""

    ids: NDArray[np.int32]
    second: int = 0
    """How many of the last tokens have token type 1."""
    prompt: int = 0
    """How many of the first tokens pooling leaves out."""
    dropped: int = 0
    """How many tokens were cut off."""

    def __len__(self) -> int:
        return len(self.ids)


class Tokenizer:
    def __init__(self, bundle: Bundle, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called between pieces of long work, and may raise to stop it."""
        self._check = check
        try:
            self.backend = tokenizers.Tokenizer.from_file(str(bundle.path / TOKENIZER))
        except Exception as error:  # tokenizers raises nothing narrower
            raise damaged(bundle.path, error) from error
        self._usage = bundle.manifest
        self.prefix_ids, self.suffix_ids = self._special_ids(self.backend.encode("a"))
        pair = self.backend.encode("a", "b")
        self._pair_frame = self._special_ids(pair)
        # Type 1 covers the second text and, by the tokenizer's template, some special tokens.
        self._typed = self._usage.token_types and 1 in pair.type_ids
        self._typed_specials = sum(pair.type_ids) - pair.sequence_ids.count(1)
        self.token_budget = self._usage.max_length - len(self.prefix_ids) - len(self.suffix_ids)
        if any(
            self.count(prompt) > self.token_budget // 2 for prompt in self._usage.prompts.values()
        ):
            raise ModelError("A prompt takes over half of the length limit. Raise --max-length.")
        self.pair_token_budget = self._usage.max_length - sum(map(len, self._pair_frame))

    @staticmethod
    def _special_ids(encoding: tokenizers.Encoding) -> list[list[int]]:
        """The runs of special tokens before, between and after the texts."""
        runs: list[list[int]] = [[] for _ in range(encoding.n_sequences + 1)]
        passed = 0
        for token, text in zip(encoding.ids, encoding.sequence_ids, strict=True):
            if text is None:
                runs[passed].append(token)
            else:
                passed = text + 1
        return runs

    def split(
        self, texts: Iterable[str], *, offsets: bool = False
    ) -> Iterator[tokenizers.Encoding]:
        """Whole texts as tokens, with no special tokens. Offsets cost more time."""
        encode = self.backend.encode_batch if offsets else self.backend.encode_batch_fast
        try:
            for group in _groups(texts):
                self._check()
                yield from encode(group, add_special_tokens=False)
        except (TypeError, UnicodeError) as error:
            raise InvalidInputError("Every text must be a string of valid Unicode.") from error

    def count(self, text: str) -> int:
        return len(next(self.split([text]))) if text else 0

    def encode(
        self,
        texts: Sequence[str],
        *,
        prompt: str = "",
        unless: tuple[str, ...] = (),
        side: Side | None = None,
        limit: int | None = None,
    ) -> list[Tokens]:
        """Each text after the prompt, cut to the model's limit or to `limit` tokens of text.

        A text that starts with one of `unless` has its prompt already.
        """
        sizes = {one: self.count(one) for one in (prompt, *unless)}
        pooling = self._usage.pooling
        pooled = not pooling or pooling.include_prompt
        written = [next(filter(text.startswith, unless), "") for text in texts]
        whole = (text if own else prompt + text for text, own in zip(texts, written, strict=True))
        inputs = []
        for own, encoding in zip(written, self.split(whole), strict=True):
            ids, kept = encoding.ids, sizes[own or prompt]
            room = self.token_budget if limit is None else min(self.token_budget, kept + limit)
            head = ids[: min(kept, room)]
            body = head + self._cut(ids[len(head) :], room - len(head), side)
            framed = np.array(self.prefix_ids + body + self.suffix_ids, np.int32)
            skipped = 0 if pooled or not kept else len(self.prefix_ids) + kept
            inputs.append(Tokens(framed, prompt=skipped, dropped=len(ids) - len(body)))
        return inputs

    def encode_pairs(
        self,
        pairs: Sequence[tuple[str, str]],
        *,
        side: Side | None = None,
        limit: int | None = None,
    ) -> list[Tokens]:
        """Each pair as one input, the longer text cut first. `limit` bounds the second text."""
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        split = {
            text: (len(encoding), self._cut(encoding.ids, self.pair_token_budget, side))
            for text, encoding in zip(texts, self.split(texts), strict=True)
        }
        inputs = []
        for (size, first), (other_size, second) in ((split[a], split[b]) for a, b in pairs):
            a, b = _share(self.pair_token_budget, size, min(other_size, limit or other_size))
            dropped = size + other_size - a - b
            inputs.append(self.join(self._cut(first, a, side), self._cut(second, b, side), dropped))
        return inputs

    def join(self, first: list[int], second: list[int], dropped: int = 0) -> Tokens:
        """A pair whose halves fit the limit already."""
        before, between, after = self._pair_frame
        ids = np.array(before + first + between + second + after, np.int32)
        typed = len(second) + self._typed_specials if self._typed else 0
        return Tokens(ids, second=typed, dropped=dropped)

    def second_start(self, first: list[int]) -> int:
        """Where `join` puts the second text."""
        before, between, _ = self._pair_frame
        return len(before) + len(first) + len(between)

    def decode(self, ids: Sequence[int], *, special: bool = False) -> str:
        if any(self.backend.id_to_token(id_) is None for id_ in set(ids)):
            raise InvalidInputError("A token id is not in this model's vocabulary.")
        return str(self.backend.decode(list(ids), skip_special_tokens=not special))

    def _cut(self, ids: list[int], room: int, side: Side | None) -> list[int]:
        if len(ids) <= room:
            return ids
        left = (side or self._usage.truncation_side) == "left"
        return ids[len(ids) - room :] if left else ids[:room]


def _groups(texts: Iterable[str]) -> Iterator[list[str]]:
    """A few texts at a time: uncut, their tokens take forty times the memory that they do."""
    group, size = [], 0
    for text in texts:
        group.append(text)
        if (size := size + len(text)) > 100_000:
            yield group
            group, size = [], 0
    yield group


def _share(room: int, first: int, second: int) -> tuple[int, int]:
    """How many tokens each text of a pair keeps, by transformers' `longest_first` rule."""
    if first + second <= room:
        return first, second
    shorter = min(first, second, room // 2)
    return (shorter, room - shorter) if first <= second else (room - shorter, shorter)
