"""Adapts transformers' Trainer to an objective's loss terms."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from transformers import TrainingArguments

from galvan_training.loop import ResumableTrainer, processes
from galvan_training.pretraining.dataset import PretrainingDataset
from galvan_training.pretraining.losses import Batch, target_mask
from galvan_training.pretraining.objective import Objective


class ObjectiveTrainer(ResumableTrainer):
    loss_is_scaled_for_ga = True

    def __init__(
        self, objective: Objective[Any], dataset: PretrainingDataset, arguments: dict[str, Any]
    ) -> None:
        # The dataset shuffles itself.
        training_arguments = TrainingArguments(
            **arguments, train_sampling_strategy="sequential", remove_unused_columns=False
        )
        super().__init__(
            objective, training_arguments, train_dataset=dataset, data_collator=dataset.collate
        )
        self._loss_weights = objective.loss_weights
        # These measure the throughput since the last log entry.
        self._interval_start: float | None = None
        self._interval_tokens = 0
        self._loading_seconds = 0.0

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device
    ) -> tuple[list[Batch], Any]:
        """Return one step's batches, and each term's number of targets over all processes."""
        loading_start = time.perf_counter()
        self._interval_start = self._interval_start or loading_start
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        self._loading_seconds += time.perf_counter() - loading_start

        # The tokens are counted in the same tensor as the targets, so a step needs one all-reduce.
        counts = []
        for batch in batches:
            batch_targets = [target_mask(batch, term).sum() for term in self._loss_weights]
            counts.append([*batch_targets, batch["attention_mask"].sum()])
        *target_counts, token_count = processes.all_reduce(torch.tensor(counts).sum(0)).tolist()
        self._interval_tokens += token_count
        return batches, dict(zip(self._loss_weights, target_counts, strict=True))

    def compute_loss(  # type: ignore[override]
        self, model: Any, inputs: Batch, num_items_in_batch: dict[str, int]
    ) -> Any:
        """Return this batch's share of the step's mean loss, however the step is split."""
        terms = model(inputs)
        loss = sum(
            weight * terms[name].losses.sum() / max(num_items_in_batch[name], 1)
            for name, weight in self._loss_weights.items()
        )
        # Gradients are averaged over the processes, but these shares must be summed.
        return loss * processes.world_size()

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if self._interval_start:
            seconds = time.perf_counter() - self._interval_start
            logs["tokens_per_second"] = self._interval_tokens / seconds
            logs["data_share"] = self._loading_seconds / seconds
        self._interval_start = None
        self._interval_tokens = 0
        self._loading_seconds = 0.0
        super().log(logs, start_time)
