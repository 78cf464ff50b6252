"""A question and a context to the span that answers it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from transformers import AutoModelForQuestionAnswering, DataCollatorWithPadding

from galvan.engine.activations import activate
from galvan.engine.windows import TextEncoding
from galvan.evaluation.answering import Question, mark_answers, read_squad
from galvan.evaluation.marks import Marks
from galvan_training.finetuning.heads import Features, HeadTask
from galvan_training.finetuning.spans import Window, read_text, windows_of
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import Data, TuningSettings, read_and_split
from galvan_training.loop import Run

# As a served model reads and answers.
_WINDOW, _OVERLAP, _LONGEST_ANSWER = 384, 128, 15


class Answer(HeadTask[TuningSettings]):
    usual_epochs = 2
    best = "f1"
    method = "questions with answers in a context: cross-entropy on each answer's two ends"
    training: list[Question]
    held: list[Question]

    def read(self, data: Data) -> None:
        self.training, self.held = read_and_split(
            lambda one: read_squad(one.path, one.columns), lambda q: q.context, data, self.settings
        )

    def prepare(self, start: Start, run: Run) -> None:
        self.load(start, AutoModelForQuestionAnswering, num_labels=2)
        self.tokenizer.model_max_length = min(start.length, _WINDOW)
        self.use([features for question in self.training for features in self._labelled(question)])
        self._held_windows = list(map(self._windows, self.held))

    def collator(self) -> Any:
        pad = DataCollatorWithPadding(self.tokenizer)

        def collate(rows: list[Features]) -> Any:
            batch = pad(rows)
            for name in ("start_positions", "end_positions"):  # some models are padded on the left
                batch[name] += batch["attention_mask"].argmax(dim=1)
            return batch

        return collate

    def mark(self) -> Marks:
        inputs = [window.features for _, windows in self._held_windows for window in windows]
        outputs, found = iter(self.predict(inputs, "start_logits", "end_logits")), []
        for reading, windows in self._held_windows:
            spans = [_best_span(window, np.array(next(outputs))) for window in windows]
            found.append(_whole_words(reading, *max(spans)[1:]) if spans else "")
        return mark_answers(self.held, found)

    def _windows(self, question: Question) -> tuple[TextEncoding, list[Window]]:
        tokenizer = self.tokenizer
        most = (tokenizer.model_max_length - tokenizer.num_special_tokens_to_add(pair=True)) // 2
        if not 0 < (size := len(read_text(tokenizer, question.question).ids)) <= most:
            raise question.error(f"it has {size} tokens, and must have 1 to {most}.")
        reading = read_text(tokenizer, question.context)
        return reading, windows_of(tokenizer, reading, question.question, _OVERLAP)

    def _labelled(self, question: Question) -> Iterator[Features]:
        reading, windows = self._windows(question)
        start, end = question.start, question.start + len(question.answers[0])
        tokens = [i for i, (a, b) in enumerate(reading.offsets) if a < end and b > start]
        for window in windows:
            span, first, last = window.span, 0, 0  # the first token stands for "not here"
            if tokens and span.start <= tokens[0] and tokens[-1] < span.stop:
                first, last = (window.lead + at - span.start for at in (tokens[0], tokens[-1]))
            yield window.features | {"start_positions": first, "end_positions": last}


def _best_span(window: Window, logits: Any) -> tuple[float, int, int]:
    """Its probability, and its first and last token in the text."""
    span = window.span
    own = [0, *range(window.lead, window.lead + span.stop - span.start)]
    starts, ends = activate(logits[:, own], "softmax")[:, 1:]
    scores = np.tril(np.triu(np.outer(starts, ends)), _LONGEST_ANSWER - 1)
    first, last = divmod(int(scores.argmax()), len(ends))
    return float(scores[first, last]), span.start + first, span.start + last


def _whole_words(reading: TextEncoding, first: int, last: int) -> str:
    words = reading.words
    places = [i for i, word in enumerate(words) if word in (words[first], words[last])]
    return reading.text[reading.offsets[places[0]][0] : reading.offsets[places[-1]][1]]
