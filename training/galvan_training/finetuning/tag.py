"""Words to the entities among them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from transformers import AutoModelForTokenClassification, DataCollatorForTokenClassification

from galvan.engine.windows import TextEncoding
from galvan.evaluation.marks import Marks
from galvan.evaluation.tagging import (
    OUTSIDE,
    Sentence,
    check_types,
    entities,
    mark_tags,
    read_conll,
)
from galvan_training.finetuning.heads import Features, HeadTask
from galvan_training.finetuning.spans import Window, read_text, windows_of
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import Data, TuningSettings, read_and_split
from galvan_training.loop import Run

_UNSCORED = -100


class Tag(HeadTask[TuningSettings]):
    usual_epochs = 3
    best = "entity_f1"
    training: list[Sentence]
    held: list[Sentence]

    def read(self, data: Data) -> None:
        sentences = read_conll(data.path, data.columns)
        kinds = sorted({kind for one in sentences for kind, _, _ in entities(one.tags)})
        if not kinds:
            raise sentences[0].row.error(
                f"this word and every other have the tag {OUTSIDE!r}, so there is nothing to "
                "learn. Tags are read from the last column."
            )
        self.tags = [OUTSIDE, *(f"{place}-{kind}" for kind in kinds for place in "BI")]
        self.method = f"sentences with {len(kinds)} types of entity: cross-entropy on each word"
        self.training, self.held = read_and_split(
            lambda one: read_conll(one.path, one.columns), lambda s: s.text, data, self.settings
        )
        check_types(self.held, self.tags)

    def prepare(self, start: Start, run: Run) -> None:
        self.load(start, AutoModelForTokenClassification, self.tags)
        self.use([features for sentence in self.training for features in self._labelled(sentence)])

    def collator(self) -> Any:
        return DataCollatorForTokenClassification(self.tokenizer)

    def mark(self) -> Marks:
        read = [self._windows(sentence) for sentence in self.held]
        inputs = [window.features for _, windows in read for window in windows]
        outputs, found = iter(self.predict(inputs, "logits")), []
        for sentence, (reading, windows) in zip(self.held, read, strict=True):
            tokens: dict[int, str] = {}
            for window in windows:
                best = next(outputs)[0].argmax(axis=1)[window.lead :]
                for (start, end), label in zip(reading.offsets[window.span], best, strict=False):
                    if end > start:
                        tokens.setdefault(start, self.labels[label])
            found.append(sentence.tags_from(tokens))
        return mark_tags(self.held, found)

    def _windows(self, sentence: Sentence) -> tuple[TextEncoding, list[Window]]:
        reading = read_text(self.tokenizer, sentence.text)
        return reading, windows_of(self.tokenizer, reading)

    def _labelled(self, sentence: Sentence) -> Iterator[Features]:
        reading, windows = self._windows(sentence)
        labels = [
            self.labels.index(tag) if tag else _UNSCORED for tag in _token_tags(sentence, reading)
        ]
        for window in windows:
            own = [_UNSCORED] * window.lead + labels[window.span]
            own += [_UNSCORED] * (len(window.features["input_ids"]) - len(own))
            if set(own) != {_UNSCORED}:
                yield window.features | {"labels": own}


def _token_tags(sentence: Sentence, reading: TextEncoding) -> Iterator[str | None]:
    """A tag for each token that a served model is asked about: those that begin a word.

    The tokenizer may see several words in one of the file's, as in "U.S."; the entity goes on.
    """
    tags, starts, last = _as_bio(sentence.tags), sentence.starts, None
    for (start, end), piece in zip(reading.offsets, reading.words, strict=True):
        word = bisect_right(starts, start) - 1
        if end <= start or last == (word, piece):
            yield None
            continue
        goes_on = last is not None and last[0] == word and tags[word] != OUTSIDE
        yield f"I{tags[word][1:]}" if goes_on else tags[word]
        last = word, piece


def _as_bio(tags: Sequence[str]) -> list[str]:
    plain = [OUTSIDE] * len(tags)
    for kind, start, end in entities(tags):
        plain[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return plain
