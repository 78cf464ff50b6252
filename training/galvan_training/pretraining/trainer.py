"""transformers' Trainer over any objective."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from transformers import TrainingArguments

from galvan_training.loop import ResumableTrainer, processes
from galvan_training.pretraining.examples import Examples
from galvan_training.pretraining.objective import Batch, Objective, scored


class ObjectiveTrainer(ResumableTrainer):
    def __init__(
        self, objective: Objective[Any], examples: Examples, arguments: dict[str, Any]
    ) -> None:
        own: dict[str, Any] = {
            "train_sampling_strategy": "sequential",
            "remove_unused_columns": False,
        }
        super().__init__(
            objective,
            TrainingArguments(**arguments, **own),
            train_dataset=examples,
            data_collator=examples.collate,
        )
        self.loss_is_scaled_for_ga = True
        self._objective = objective
        self._sums: dict[str, float] = defaultdict(float)
        self._since: float | None = None

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device
    ) -> tuple[list[Batch], Any]:
        """One step's batches, and how many targets each term has in them, over all processes."""
        began = time.perf_counter()
        self._since = self._since or began
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        self._sums["waited"] += time.perf_counter() - began
        terms = self._objective.weights
        each = [[*(scored(b, t).sum() for t in terms), b["attention_mask"].sum()] for b in batches]
        *counts, tokens = processes.all_reduce(torch.tensor(each).sum(0)).tolist()
        self._sums["tokens"] += tokens
        return batches, dict(zip(terms, counts, strict=True))

    def compute_loss(  # type: ignore[override]
        self, model: Any, inputs: Batch, num_items_in_batch: dict[str, int]
    ) -> Any:
        """This batch's part of the step's means, so that no way of splitting a step changes it."""
        terms, counts = model(inputs), num_items_in_batch
        weighted = (
            weight * terms[name].losses.sum() / max(counts[name], 1)
            for name, weight in self._objective.weights.items()
        )
        return sum(weighted) * processes.count()  # gradients are averaged over the processes

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if self._since:
            seconds = time.perf_counter() - self._since
            logs["tokens_per_second"] = self._sums["tokens"] / seconds
            logs["data_share"] = self._sums["waited"] / seconds
        self._sums, self._since = defaultdict(float), None
        super().log(logs, start_time)
