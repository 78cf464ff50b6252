"""Trains a model to tag the entities in a sentence."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from transformers import AutoModelForTokenClassification, DataCollatorForTokenClassification

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.tagged_sentences import TaggedSentence, read_tagged_sentences
from galvan.engine.tasks.tag import OUTSIDE, decode_entities, split_tag
from galvan.engine.windows import TextEncoding
from galvan.evaluation.scores import ExampleScores
from galvan.evaluation.tasks.tag import check_entity_types, score_tags, word_tags
from galvan_training.finetuning import identity
from galvan_training.finetuning.base_model import BaseCheckpoint
from galvan_training.finetuning.head_task import HeadTask
from galvan_training.finetuning.settings import TuningSettings
from galvan_training.finetuning.splitting import split_examples
from galvan_training.finetuning.windows import Features, split_into_windows
from galvan_training.loop.run import Run

_IGNORED = -100  # torch's cross-entropy skips a token that has this label.


class TagTask(HeadTask[TuningSettings]):
    default_epochs = 3
    pipeline_tag = "token-classification"
    metric = "entity_f1"
    training: list[TaggedSentence]
    held_out: list[TaggedSentence]

    def read(self, data: DatasetFile, dev: DatasetFile | None) -> None:
        sentences = read_tagged_sentences(data)
        entity_types = _entity_types(sentences)
        if not entity_types:
            raise sentences[0].row.error(
                f"this word and every other have the tag {OUTSIDE!r}, so there is nothing to "
                "learn. Tags are read from the last column."
            )
        self._tags = [OUTSIDE]
        for entity_type in entity_types:
            self._tags += [f"B-{entity_type}", f"I-{entity_type}"]
        self.method = (
            f"sentences with {len(entity_types)} types of entity: cross-entropy on each word"
        )
        dev_sentences = read_tagged_sentences(dev) if dev else None
        self.training, self.held_out = split_examples(
            sentences, dev_sentences, lambda sentence: sentence.text, data.path, self.settings
        )
        check_entity_types(self.held_out, self._tags)

    def data_hash(self) -> str:
        return identity.hash_examples(identity.write_tagged_sentence, self.training, self.held_out)

    def prepare(self, base: BaseCheckpoint, run: Run) -> None:
        self.load_model(base, AutoModelForTokenClassification, self._tags)
        self.set_training_inputs(
            [features for sentence in self.training for features in self._labelled_inputs(sentence)]
        )

    def collator(self) -> Any:
        return DataCollatorForTokenClassification(self.tokenizer)

    def evaluate(self) -> ExampleScores:
        texts = [split_into_windows(self.tokenizer, sentence.text) for sentence in self.held_out]
        inputs = [features for text in texts for features in text.inputs]
        outputs = iter(self.predict(inputs, "logits", per_token=True))
        predictions = []
        for sentence, text in zip(self.held_out, texts, strict=True):
            tags = []
            for start, end in text.spans:
                (logits,) = next(outputs)
                text_logits = logits[text.text_start : text.text_start + end - start]
                tags += [self.labels[index] for index in text_logits.argmax(axis=1)]
            predictions.append(word_tags(sentence, zip(text.encoding.offsets, tags, strict=True)))
        return score_tags(self.held_out, predictions)

    def _labelled_inputs(self, sentence: TaggedSentence) -> Iterator[Features]:
        text = split_into_windows(self.tokenizer, sentence.text)
        token_labels = [
            self.labels.index(tag) if tag else _IGNORED
            for tag in _token_tags(sentence, text.encoding)
        ]
        for (start, end), features in zip(text.spans, text.inputs, strict=True):
            labels = [_IGNORED] * len(features["input_ids"])
            labels[text.text_start : text.text_start + end - start] = token_labels[start:end]
            if any(label != _IGNORED for label in labels):
                yield features | {"labels": labels}


def _entity_types(sentences: Sequence[TaggedSentence]) -> list[str]:
    types = {split_tag(tag)[1] for sentence in sentences for tag in sentence.tags}
    return sorted(types - {OUTSIDE})


def _token_tags(sentence: TaggedSentence, encoding: TextEncoding) -> Iterator[str | None]:
    """Yield a tag for each token that begins a word, and None for the others.

    A served model reads only those tokens. The tokenizer may see several words in one of the
    file's words, as in "U.S.", and then the later ones continue the entity.
    """
    tags = _to_bio(sentence.tags)
    word_starts = sentence.word_starts
    previous_word = None
    previous_tokenizer_word = None
    for (start, end), tokenizer_word in zip(encoding.offsets, encoding.words, strict=True):
        word = bisect_right(word_starts, start) - 1
        is_same_word = word == previous_word
        if end <= start or (is_same_word and tokenizer_word == previous_tokenizer_word):
            yield None
            continue
        if is_same_word and tags[word] != OUTSIDE:
            _, entity_type = split_tag(tags[word])
            yield f"I-{entity_type}"
        else:
            yield tags[word]
        previous_word = word
        previous_tokenizer_word = tokenizer_word


def _to_bio(tags: Sequence[str]) -> list[str]:
    bio_tags = [OUTSIDE] * len(tags)
    for entity_type, start, end in decode_entities(tags):
        bio_tags[start:end] = [f"I-{entity_type}"] * (end - start)
        bio_tags[start] = f"B-{entity_type}"
    return bio_tags
