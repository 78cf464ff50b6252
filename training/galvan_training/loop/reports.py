"""Reports on a run with a progress bar, a JSON Lines log, TensorBoard and learning curves."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import orjson
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from galvan_core.support.files import replacing
from galvan_training.loop.budget import Budget
from galvan_training.loop.curves import plot_curves

log = logging.getLogger("galvan.training")

_BAR_FORMAT = "{percentage:3.0f}% {bar} {desc}, {remaining} left"
# The remaining time is estimated once, after this many steps or seconds.
_ESTIMATE_STEPS = 10
_ESTIMATE_SECONDS = 20


class Reports:
    def __init__(self, folder: Path, budget: Budget) -> None:
        self._folder = folder
        self._log_path = folder / "log.jsonl"
        self._budget = budget
        self._initial_step = budget.step
        self._initial_seconds = budget.seconds
        self._initial_progress = budget.progress
        self._needs_estimate = not budget.is_spent
        self._loss_text = ""

    def __enter__(self) -> Self:
        # The steps after the last checkpoint will be repeated, so their records are dropped.
        step = self._budget.step
        tensorboard_folder = self._folder / "tensorboard"
        if step:
            entries = [entry for entry in self._log_entries() if entry["step"] <= step]
            purge_step = step + 1
        else:
            entries = []
            purge_step = None
            shutil.rmtree(tensorboard_folder, ignore_errors=True)
        with replacing(self._log_path) as draft:
            draft.write_bytes(b"".join(map(_json_line, entries)))

        with ExitStack() as stack:
            writer_class: Any = SummaryWriter
            writer = writer_class(tensorboard_folder, purge_step=purge_step)
            self._tensorboard = stack.enter_context(writer)
            bar = tqdm(
                total=1,
                initial=self._budget.progress,
                bar_format=_BAR_FORMAT,
                disable=None,
                leave=False,
            )
            self._bar = stack.enter_context(bar)
            if not bar.disable:
                stack.enter_context(logging_redirect_tqdm())
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def show_progress(self) -> None:
        budget = self._budget
        self._bar.set_description_str(f"step {budget.step:,}{self._loss_text}", refresh=False)
        self._bar.update(budget.progress - self._bar.n)
        if self._needs_estimate:
            self._estimate_remaining_time()

    def log_training(self, values: Mapping[str, float]) -> None:
        self._loss_text = f", loss {values['loss']:.3f}"
        self._record("train", values)

    def log_evaluation(self, metrics: Mapping[str, float]) -> None:
        self._record("held_out", metrics)
        summary = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
        log.info("Step %s, held out: %s", f"{self._budget.step:,}", summary)

    def plot(self) -> None:
        plot_curves(self._log_entries(), self._folder / "curves.png")

    def _estimate_remaining_time(self) -> None:
        budget = self._budget
        steps = budget.step - self._initial_step
        seconds = budget.seconds - self._initial_seconds
        if steps < _ESTIMATE_STEPS and seconds < _ESTIMATE_SECONDS:
            return
        self._needs_estimate = False
        seconds_left = seconds * (1 - budget.progress) / (budget.progress - self._initial_progress)
        steps_left = round(seconds_left * steps / seconds)
        log.info("About %s to go, for %s more steps.", _duration(seconds_left), f"{steps_left:,}")

    def _record(self, split: str, values: Mapping[str, float]) -> None:
        step = self._budget.step
        values = {name: float(value) for name, value in values.items()}
        entry = {"step": step, "seconds": round(self._budget.seconds, 2), split: values}
        with self._log_path.open("ab") as file:
            file.write(_json_line(entry))
        for name, value in values.items():
            self._tensorboard.add_scalar(f"{split}/{name}", value, step)

    def _log_entries(self) -> Iterator[dict[str, Any]]:
        # A killed run can leave half a line at the end.
        with suppress(FileNotFoundError, orjson.JSONDecodeError), self._log_path.open("rb") as file:
            yield from map(orjson.loads, file)


def _duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _json_line(entry: Mapping[str, Any]) -> bytes:
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
