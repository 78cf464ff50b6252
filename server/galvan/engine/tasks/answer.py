"""Extractive question answering: finds the spans of a context that answer a question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from galvan.engine.activations import activate
from galvan.engine.model import Model
from galvan.engine.windows import TextEncoding, windows
from galvan_core.support.arrays import Floats, Span
from galvan_core.support.errors import TooLongError

# These are the sizes, in tokens, that answer models are trained with.
WINDOW_TOKENS = 384
WINDOW_OVERLAP = 128
MAX_ANSWER_TOKENS = 15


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
            question_encoding, encoding = tokenizer.split([question, context], offsets=True)
            question_ids = question_encoding.ids
            encoded = TextEncoding.of(context, encoding)
            spans = self._context_windows(len(question_ids), len(encoded.ids))
            inputs = [tokenizer.join(question_ids, encoded.ids[start:end]) for start, end in spans]
        return decode_answers(
            encoded,
            spans,
            self._run(self._output, inputs),
            context_start=tokenizer.second_start(question_ids),
            top_k=top_k,
            max_answer_tokens=max_answer_tokens,
        )

    def _context_windows(self, question_tokens: int, context_tokens: int) -> list[Span]:
        unused_tokens = max(0, self.manifest.max_length - WINDOW_TOKENS)
        pair_budget = self.tokenizer.pair_token_budget - unused_tokens
        if question_tokens > pair_budget // 2:
            raise TooLongError(
                f"The question has {question_tokens} tokens; the most is {pair_budget // 2}."
            )
        if not context_tokens:
            return []
        context_budget = pair_budget - question_tokens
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
    scores: dict[Span, float] = {}
    for (start, end), logits in zip(context_windows, window_logits, strict=True):
        # The input's first token means "not in this window", so it takes part in the softmax.
        positions = [0, *range(context_start, context_start + end - start)]
        start_scores, end_scores = activate(logits[positions].T, "softmax")[:, 1:]
        found: set[Span] = set()
        for first, last, score in _ranked_spans(start_scores, end_scores, max_answer_tokens):
            span = _whole_words(context, start + first, start + last)
            scores[span] = max(score, scores.get(span, 0))
            found.add(span)
            if len(found) == top_k:
                break
    best = sorted(scores, key=lambda span: -scores[span])[:top_k]
    return [Answer(context.text[start:end], scores[start, end], start, end) for start, end in best]


def _ranked_spans(
    start_scores: Floats, end_scores: Floats, max_tokens: int
) -> Iterator[tuple[int, int, float]]:
    """Yield each span's first token, last token and score, best first."""
    firsts, lasts = np.triu_indices(len(start_scores))
    is_short = lasts - firsts < min(max_tokens, len(start_scores))
    firsts = firsts[is_short]
    lasts = lasts[is_short]
    scores = start_scores[firsts] * end_scores[lasts]
    for index in np.argsort(-scores):
        yield int(firsts[index]), int(lasts[index]), float(scores[index])


def _whole_words(context: TextEncoding, first: int, last: int) -> Span:
    """Widen a range of tokens to whole words, and return it as character offsets."""
    words = context.words
    while first > 0 and words[first - 1] == words[first]:
        first -= 1
    while last + 1 < len(words) and words[last + 1] == words[last]:
        last += 1
    return context.offsets[first][0], context.offsets[last][1]
