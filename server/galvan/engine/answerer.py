"""A question and a context of any length to the spans that answer it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from galvan.engine.activations import activate
from galvan.engine.model import Model
from galvan.engine.windows import Reading, Span, windows
from galvan.errors import TooLongError
from galvan_export.weights import Floats

# What answer models are trained with.
_WINDOW, _OVERLAP = 384, 128


@dataclass(frozen=True)
class Answer:
    text: str
    score: float
    start: int
    end: int


class Answerer(Model):
    kind = "answerer"

    def answer(
        self, question: str, context: str, *, top_k: int = 1, max_answer_tokens: int = 15
    ) -> list[Answer]:
        """The best spans of whole words. A score is the start's probability times the end's."""
        tokenizer = self.tokenizer
        with self._tokenizing([question, context]):
            asked, encoding = tokenizer.split([question, context], offsets=True)
            reading, ids = Reading.of(context, encoding), asked.ids
            shared = tokenizer.pair_room - max(0, self.manifest.max_length - _WINDOW)
            if len(ids) > shared // 2:
                raise TooLongError(
                    f"The question has {len(ids)} tokens; the most is {shared // 2}."
                )
            room = shared - len(ids)
            spans = windows(len(reading.ids), room, min(_OVERLAP, room // 2)) if reading.ids else []
            inputs = [tokenizer.join(ids, reading.ids[start:end]) for start, end in spans]
        lead, best = tokenizer.second_start(ids), dict[Span, float]()
        for (start, end), logits in zip(
            spans, self._workers.run(self._output, inputs), strict=True
        ):
            # The first token stands for "not in this window", and takes its share.
            starts, ends = activate(logits[[0, *range(lead, lead + end - start)]].T, "softmax")
            seen = set()
            for first, last, score in _best_first(starts[1:], ends[1:], max_answer_tokens):
                seen.add(span := _whole_words(reading, start + first, start + last))
                best[span] = max(score, best.get(span, 0))
                if len(seen) == top_k:
                    break
        ranked = sorted(best, key=lambda span: -best[span])[:top_k]
        return [Answer(context[start:end], best[start, end], start, end) for start, end in ranked]


def _best_first(starts: Floats, ends: Floats, longest: int) -> Iterator[tuple[int, int, float]]:
    firsts, lasts = np.triu_indices(len(starts))
    short = lasts - firsts < min(longest, len(starts))
    firsts, lasts = firsts[short], lasts[short]
    scores = starts[firsts] * ends[lasts]
    return ((int(firsts[i]), int(lasts[i]), float(scores[i])) for i in np.argsort(-scores))


def _whole_words(reading: Reading, first: int, last: int) -> Span:
    words = reading.words
    while first > 0 and words[first - 1] == words[first]:
        first -= 1
    while last + 1 < len(words) and words[last + 1] == words[last]:
        last += 1
    return reading.offsets[first][0], reading.offsets[last][1]
