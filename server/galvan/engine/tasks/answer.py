"""Extractive question answering: finds the spans of a context that answer a question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from galvan.engine.activations import activate
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.engine.model import Model
from galvan.engine.windows import TextEncoding, windows
from galvan_core.support.arrays import Floats, Span
from galvan_core.support.errors import TooLongError

# These are the sizes, in tokens, that answer models are trained with.
WINDOW_TOKENS = 384
WINDOW_OVERLAP = 128
MAX_ANSWER_TOKENS = 15

_CHARACTER_BYTES = 4

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Answer:
    text: str
    score: float
    start: int
    end: int


class Answerer(Model):
    kind = "answerer"

    def answer(
        self,
        question: str,
        context: str,
        *,
        top_k: int = 1,
        max_answer_tokens: int = MAX_ANSWER_TOKENS,
    ) -> list[Answer]:
        """Return the best answers in a context of any length."""
        tokenizer = self.tokenizer
        with self._tokenizing([question, context]):
            self._check_question(question)
            question_encoding, encoding = tokenizer.split([question, context])
            question_ids = question_encoding.ids
            encoded = TextEncoding.of(context, encoding)
            spans = self._context_windows(len(question_ids), len(encoded.ids))
            # The windows overlap, so they hold several times the context's tokens.
            current_caller().check_size(sum(end - start for start, end in spans))
            inputs = [tokenizer.join(question_ids, encoded.ids[start:end]) for start, end in spans]
        return decode_answers(
            encoded,
            spans,
            self._run(self._output, inputs),
            context_start=tokenizer.second_start(question_ids),
            top_k=top_k,
            max_answer_tokens=max_answer_tokens,
        )

    @property
    def _pair_budget(self) -> int:
        unused_tokens = max(0, self.manifest.max_length - WINDOW_TOKENS)
        return self.tokenizer.pair_token_budget - unused_tokens

    def _check_question(self, question: str) -> None:
        most = self._pair_budget // 2
        if self.tokenizer.count(question, stop_after=most) > most:
            raise TooLongError(f"The question has too many tokens; the most is {most}.")

    def _context_windows(self, question_tokens: int, context_tokens: int) -> list[Span]:
        if not context_tokens:
            return []
        context_budget = self._pair_budget - question_tokens
        return windows(context_tokens, context_budget, min(WINDOW_OVERLAP, context_budget // 2))


def decode_answers(
    context: TextEncoding,
    context_windows: Sequence[Span],
    window_logits: Sequence[Floats],
    *,
    context_start: int,
    top_k: int = 1,
    max_answer_tokens: int = MAX_ANSWER_TOKENS,
) -> list[Answer]:
    """Return the best spans of whole words, scored by the start's probability times the end's.

    Each window is a range of the context's tokens. Its logits have the shape [input tokens, 2],
    and its first token is at position `context_start` of that input.
    """
    word_starts, word_ends = _word_bounds(context)
    scores: dict[Span, float] = {}
    for (start, end), logits in zip(context_windows, window_logits, strict=True):
        stop_if_abandoned()
        # The input's first token means "not in this window", so it takes part in the softmax.
        positions = [0, *range(context_start, context_start + end - start)]
        start_scores, end_scores = activate(logits[positions].T, "softmax")[:, 1:]
        firsts, lasts = _token_ranges(end - start, max_answer_tokens)
        for span, score in _best_spans(
            word_starts[start + firsts],
            word_ends[start + lasts],
            start_scores[firsts] * end_scores[lasts],
            top_k,
        ):
            scores[span] = max(score, scores.get(span, 0))
        best = sorted(scores, key=lambda span: -scores[span])[:top_k]
        scores = {span: scores[span] for span in best}
    # One word can be most of the context, and every answer can hold it.
    current_caller().memory.reserve(_CHARACTER_BYTES * sum(end - start for start, end in scores))
    return [
        Answer(context.text[start:end], score, start, end) for (start, end), score in scores.items()
    ]


def _token_ranges(tokens: int, max_tokens: int) -> tuple[Indices, Indices]:
    """Return the first and the last token of every range of up to `max_tokens`."""
    firsts, extras = np.indices((tokens, min(max_tokens, tokens))).reshape(2, -1)
    lasts = firsts + extras
    return firsts[lasts < tokens], lasts[lasts < tokens]


def _best_spans(
    starts: Indices, ends: Indices, scores: Floats, count: int
) -> Iterator[tuple[Span, float]]:
    """Yield the best different spans, each with the best score that it has."""
    order = np.argsort(-scores)
    _, first_places = np.unique((starts << 32 | ends)[order], return_index=True)
    for index in order[np.sort(first_places)[:count]]:
        yield (int(starts[index]), int(ends[index])), float(scores[index])


def _word_bounds(context: TextEncoding) -> tuple[Indices, Indices]:
    """Return, for each token, the character offsets at which its word starts and ends."""
    starts: list[int] = []
    ends: list[int] = []
    for _, word in groupby(context.words):
        first = len(starts)
        length = len(list(word))
        starts += [context.offsets[first][0]] * length
        ends += [context.offsets[first + length - 1][1]] * length
    return np.array(starts, np.int64), np.array(ends, np.int64)
