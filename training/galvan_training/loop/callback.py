"""Sets a Trainer's learning rate, and decides when it logs, evaluates, saves and stops."""

import math
from collections.abc import Callable
from typing import Any

import torch
from transformers import TrainerCallback

from galvan_core.support.errors import GalvanError
from galvan_training.loop import processes
from galvan_training.loop.budget import Budget
from galvan_training.loop.checkpoints import Checkpoints
from galvan_training.loop.reports import Reports
from galvan_training.loop.settings import LoopSettings

Evaluate = Callable[[], dict[str, float]]
"""Returns the model's current metrics on the held-out data."""

_LOG_INTERVAL_STEPS = 10
_PLOT_INTERVAL_SECONDS = 60  # Plotting takes about a second.


class DivergedError(GalvanError):
    """The loss or the weights are no longer finite. An evaluation may raise it too."""


class LoopCallback(TrainerCallback):
    """Only the main process has `reports`, and only it evaluates."""

    def __init__(
        self,
        *,
        model: torch.nn.Module,
        settings: LoopSettings,
        budget: Budget,
        checkpoints: Checkpoints,
        reports: Reports | None,
        evaluate: Evaluate,
        best_metric: str | None,
    ) -> None:
        self._model = model
        self._settings = settings
        self._budget = budget
        self._checkpoints = checkpoints
        self._history = checkpoints.history
        self._reports = reports
        self._compute_metrics = evaluate
        self._best_metric = best_metric
        self._last_plot_seconds = budget.seconds

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        if not self._checkpoints.last:
            self._evaluate()
        processes.barrier()
        self._budget.start_clock()

    def on_step_begin(self, *_: Any, **kwargs: Any) -> None:
        # Trainer's schedulers count steps, but a budget may be in minutes.
        for group in kwargs["optimizer"].param_groups:
            group["lr"] = group["initial_lr"] * self._budget.learning_rate_factor()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        budget = self._budget
        budget.advance(state.global_step)
        unsaved_seconds = budget.seconds - self._history.seconds
        checkpoint_is_due = (
            unsaved_seconds >= 60 * self._settings.save_minutes
            or self._scheduled_evaluations() > self._history.measured
        )
        control.should_training_stop = budget.is_spent
        control.should_save = checkpoint_is_due and not budget.is_spent
        control.should_log = checkpoint_is_due or budget.step % _LOG_INTERVAL_STEPS == 0
        if self._reports:
            self._reports.show_progress()

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        state.log_history.clear()
        logs = kwargs["logs"]
        if "loss" not in logs:
            return
        # Trainer logs before it saves, so these checks keep diverged weights off the disk.
        if not math.isfinite(logs["loss"]):
            raise DivergedError
        if (control.should_save or self._budget.is_spent) and not self._weights_are_finite():
            raise DivergedError
        if self._reports:
            values = {name: value for name, value in logs.items() if name != "epoch"}
            self._reports.log_training(values)
        if self._scheduled_evaluations() > self._history.measured:
            self._history.measured = self._scheduled_evaluations()
            self._evaluate()

    def on_save(self, *_: Any, **__: Any) -> None:
        seconds = self._budget.seconds
        self._history.step = self._budget.step
        self._history.seconds = seconds
        self._checkpoints.commit()
        if self._reports and seconds - self._last_plot_seconds >= _PLOT_INTERVAL_SECONDS:
            self._last_plot_seconds = seconds
            self._reports.plot()

    def _weights_are_finite(self) -> bool:
        return all(weight.isfinite().all() for weight in self._model.parameters())

    def _scheduled_evaluations(self) -> int:
        """Return how many evaluations should be done by now, not counting the initial one."""
        return int(self._budget.progress * self._settings.measures)

    def _evaluate(self) -> None:
        if not self._reports:
            return
        self._model.eval()
        # Forking the random state keeps evaluation from changing the course of training.
        with torch.no_grad(), torch.random.fork_rng():
            metrics = {name: float(value) for name, value in self._compute_metrics().items()}
        self._reports.log_evaluation(metrics)
        is_initial = self._budget.step == 0
        if is_initial:
            self._history.before = metrics
        if is_initial or self._is_new_best(metrics):
            self._history.best_step = self._budget.step
            self._history.kept = metrics
            if self._best_metric:
                self._checkpoints.remember_best_weights()

    def _is_new_best(self, metrics: dict[str, float]) -> bool:
        if not self._best_metric:
            return True
        best_value = self._history.kept[self._best_metric]
        return math.isnan(best_value) or metrics[self._best_metric] > best_value
