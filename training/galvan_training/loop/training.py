"""Drives any Trainer: sets its rate, and says when it logs, is measured, saves and stops."""

import math
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback

from galvan_core.support.cores import usable_cores
from galvan_core.support.errors import GalvanError, InvalidInputError
from galvan_training.loop import processes
from galvan_training.loop.budget import Budget
from galvan_training.loop.checkpoints import Checkpoints
from galvan_training.loop.reports import Reports, log
from galvan_training.loop.run import Outcome, Run
from galvan_training.loop.settings import LoopSettings

Measure = Callable[[], dict[str, float]]

ENDLESS = 10**9
"""The steps of a run that only the clock ends."""
_LOG_STEPS = 10
_DRAW_SECONDS = 60  # a picture takes about a second


class DivergedError(GalvanError):
    """The loss or the weights are no longer finite. A measure may raise it too."""


def train(
    run: Run,
    settings: LoopSettings,
    build: Callable[[dict[str, Any]], Trainer],
    measure: Measure,
    best: str | None = None,
) -> Outcome:
    """Train, or go on training, the Trainer that `build` makes from these training arguments.

    With `best`, the model ends with the weights that scored highest on that measure, which may be
    those that it began with. Only the first process measures, so only its outcome has measures.
    """
    if not (settings.steps or settings.minutes):
        raise InvalidInputError("A run needs a budget: --steps or --minutes.")
    checkpoints = Checkpoints(run)
    if settings.finish and not checkpoints.last:
        raise InvalidInputError(f"{run.out} has no checkpoint to finish from.")
    trainer = build(_arguments(settings, checkpoints.drafts))
    _share_cores(settings)
    checkpoints.attach(trainer)
    history = checkpoints.history
    budget = Budget(settings, history.step, history.seconds)
    with Reports(run.out, budget) if run.main else nullcontext() as reports:
        driver = _Driver(trainer, settings, budget, checkpoints, reports, measure, best)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(driver)
        if checkpoints.last and run.main:
            log.info("Resuming from step %s.", f"{history.step:,}")
        try:
            trainer.train(str(checkpoints.last) if checkpoints.last else None)
        except DivergedError:
            raise DivergedError(_diverged(budget.step, checkpoints.last)) from None
        if reports:
            reports.draw()
    if checkpoints.best is not None:
        driver.model.load_state_dict(checkpoints.best)
    driver.model.eval()
    return Outcome(budget.step, budget.seconds, history.best_step, history.before, history.kept)


def _diverged(step: int, last: Path | None) -> str:
    advice = "with a lower --learning-rate, or with --set precision=float32."
    if last:
        advice = f"in another --out, {advice} The last good checkpoint is kept in {last}; this "
        advice += "command with --set finish=true makes a model of it."
    return f"The loss or the weights stopped being finite by step {step:,}. Train again {advice}"


def _arguments(settings: LoopSettings, drafts: Path) -> dict[str, Any]:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InvalidInputError("torch finds no GPU. Install its CUDA build, or use --device cpu.")
    gpu, precision = settings.device != "cpu" and torch.cuda.is_available(), settings.precision
    if precision == "auto" and gpu:
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bfloat16" if native else "float16"
    if precision == "float16" and not gpu:
        raise InvalidInputError("Training in float16 needs a GPU.")
    return {
        "output_dir": str(drafts),
        "max_steps": settings.steps or ENDLESS,
        "per_device_train_batch_size": settings.batch_size,
        "gradient_accumulation_steps": settings.accumulate,
        "learning_rate": settings.learning_rate,
        "lr_scheduler_type": "constant",
        "weight_decay": settings.weight_decay,
        "adam_beta1": settings.beta1,
        "adam_beta2": settings.beta2,
        "adam_epsilon": settings.epsilon,
        "max_grad_norm": settings.clip,
        "seed": settings.seed,
        "use_cpu": not gpu,
        "bf16": precision == "bfloat16",
        "fp16": precision == "float16",
        "dataloader_num_workers": settings.workers,
        "ddp_find_unused_parameters": True,
        "logging_nan_inf_filter": False,  # it would log a made-up loss in place of NaN
        "logging_strategy": "no",
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def _share_cores(settings: LoopSettings) -> None:
    if settings.threads or "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(settings.threads or min(torch.get_num_threads(), usable_cores()))


class _Driver(TrainerCallback):
    def __init__(
        self,
        trainer: Trainer,
        settings: LoopSettings,
        budget: Budget,
        checkpoints: Checkpoints,
        reports: Reports | None,
        measure: Measure,
        best: str | None,
    ) -> None:
        self.model: Any = trainer.model
        self._settings, self._budget, self._checkpoints = settings, budget, checkpoints
        self._reports, self._measure, self._best = reports, measure, best
        self._history, self._drawn = checkpoints.history, budget.seconds

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        if not self._checkpoints.last:
            self._take_measures()
        processes.wait()
        self._budget.start()

    def on_step_begin(self, *_: Any, **parts: Any) -> None:
        for group in parts["optimizer"].param_groups:
            group["lr"] = group["initial_lr"] * self._budget.rate()

    def on_step_end(self, args: Any, state: Any, control: Any, **__: Any) -> None:
        budget = self._budget
        budget.advance(state.global_step)
        overdue = budget.seconds - self._history.seconds >= 60 * self._settings.save_minutes
        due = overdue or self._measures_due() > self._history.measured
        control.should_training_stop = budget.spent >= 1
        control.should_save = due and not control.should_training_stop
        control.should_log = due or budget.step % _LOG_STEPS == 0
        if self._reports:
            self._reports.stepped()

    def on_log(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """Trainer logs before it saves, so nothing that has diverged is ever saved."""
        state.log_history.clear()
        if "loss" not in (logs := parts["logs"]):
            return
        weights = self.model.parameters() if control.should_save or self._budget.spent >= 1 else ()
        if not (math.isfinite(logs["loss"]) and all(w.isfinite().all() for w in weights)):
            raise DivergedError
        if self._reports:
            self._reports.trained({name: v for name, v in logs.items() if name != "epoch"})
        if self._measures_due() > self._history.measured:
            self._history.measured = self._measures_due()
            self._take_measures()

    def on_save(self, *_: Any, **__: Any) -> None:
        self._history.step, self._history.seconds = self._budget.step, self._budget.seconds
        self._checkpoints.commit()
        if self._reports and self._budget.seconds - self._drawn >= _DRAW_SECONDS:
            self._drawn = self._budget.seconds
            self._reports.draw()

    def _measures_due(self) -> int:
        return int(self._budget.spent * self._settings.measures)

    def _take_measures(self) -> None:
        if not self._reports:
            return
        self.model.eval()
        # Measuring draws no random numbers from training, so it cannot change the result.
        with torch.no_grad(), torch.random.fork_rng():
            values = {name: float(value) for name, value in self._measure().items()}
        self._reports.measured(values)
        history, best = self._history, self._best
        if not self._budget.step:
            history.before = values
        elif best and not math.isnan(history.kept[best]) and not values[best] > history.kept[best]:
            return
        history.best_step, history.kept = self._budget.step, values
        if best:
            weights = self.model.state_dict().items()
            self._checkpoints.best = {name: w.to("cpu", copy=True) for name, w in weights}
