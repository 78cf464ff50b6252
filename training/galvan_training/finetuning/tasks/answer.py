"""Trains a model to find the span of a context that answers a question."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from transformers import AutoModelForQuestionAnswering, DataCollatorWithPadding

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.questions import AnsweredQuestion, read_questions
from galvan.engine.tasks.answer import WINDOW_OVERLAP, WINDOW_TOKENS, decode_answers
from galvan.evaluation.scores import ExampleScores
from galvan.evaluation.tasks.answer import score_answers
from galvan_training.finetuning import identity
from galvan_training.finetuning.base_model import BaseCheckpoint
from galvan_training.finetuning.head_task import HeadTask
from galvan_training.finetuning.settings import TuningSettings
from galvan_training.finetuning.splitting import split_examples
from galvan_training.finetuning.windows import Features, WindowedText, split_into_windows
from galvan_training.loop.run import Run


class AnswerTask(HeadTask[TuningSettings]):
    default_epochs = 2
    pipeline_tag = "question-answering"
    metric = "f1"
    method = "questions with answers in a context: cross-entropy on each answer's two ends"
    training: list[AnsweredQuestion]
    held_out: list[AnsweredQuestion]

    def read(self, data: DatasetFile, dev: DatasetFile | None) -> None:
        questions = read_questions(data)
        dev_questions = read_questions(dev) if dev else None
        self.training, self.held_out = split_examples(
            questions, dev_questions, lambda example: example.context, data.path, self.settings
        )

    def data_hash(self) -> str:
        return identity.hash_examples(identity.write_question, self.training, self.held_out)

    def prepare(self, base: BaseCheckpoint, run: Run) -> None:
        self.load_model(base, AutoModelForQuestionAnswering, num_labels=2)
        self.tokenizer.model_max_length = min(base.training_max_length, WINDOW_TOKENS)
        self.set_training_inputs(
            [features for example in self.training for features in self._labelled_inputs(example)]
        )
        self._held_out_contexts = [self._split_context(example) for example in self.held_out]

    def collator(self) -> Any:
        pad = DataCollatorWithPadding(self.tokenizer)

        def collate(inputs: list[Features]) -> Any:
            batch = pad(inputs)
            # Some tokenizers pad on the left, which moves every position.
            left_padding = batch["attention_mask"].argmax(dim=1)
            batch["start_positions"] += left_padding
            batch["end_positions"] += left_padding
            return batch

        return collate

    def evaluate(self) -> ExampleScores:
        inputs = [features for context in self._held_out_contexts for features in context.inputs]
        outputs = iter(self.predict(inputs, "start_logits", "end_logits", per_token=True))
        predictions = []
        for context in self._held_out_contexts:
            logits = [np.stack(next(outputs), axis=1) for _ in context.spans]  # [tokens, 2] each
            answers = decode_answers(
                context.encoding, context.spans, logits, context_start=context.text_start
            )
            predictions.append(answers[0].text if answers else "")
        return score_answers(self.held_out, predictions)

    def _split_context(self, example: AnsweredQuestion) -> WindowedText:
        tokenizer = self.tokenizer
        pair_budget = tokenizer.model_max_length - tokenizer.num_special_tokens_to_add(pair=True)
        max_tokens = pair_budget // 2
        tokens = len(tokenizer.encode(example.question, add_special_tokens=False, verbose=False))
        if not 0 < tokens <= max_tokens:
            raise example.error(f"it has {tokens} tokens, and must have 1 to {max_tokens}.")
        return split_into_windows(tokenizer, example.context, example.question, WINDOW_OVERLAP)

    def _labelled_inputs(self, example: AnsweredQuestion) -> Iterator[Features]:
        context = self._split_context(example)
        answer_end = example.answer_start + len(example.answers[0])
        answer_tokens = [
            index
            for index, (start, end) in enumerate(context.encoding.offsets)
            if start < answer_end and end > example.answer_start
        ]
        for (start, end), features in zip(context.spans, context.inputs, strict=True):
            if answer_tokens and start <= answer_tokens[0] and answer_tokens[-1] < end:
                shift = context.text_start - start
                first = answer_tokens[0] + shift
                last = answer_tokens[-1] + shift
            else:
                first = last = 0  # The input's first token means "not in this window".
            yield features | {"start_positions": first, "end_positions": last}
