"""Tracks a run's progress through its steps or minutes, and gives the learning rate schedule."""

import time

from galvan_training.loop import processes
from galvan_training.loop.settings import LoopSettings


class Budget:
    def __init__(self, settings: LoopSettings, step: int = 0, seconds: float = 0) -> None:
        self.step = step
        self.seconds = seconds
        self._settings = settings
        self.start_clock()

    def start_clock(self) -> None:
        """Count time from now, on top of the seconds that are already spent."""
        self._start_time = time.monotonic() - self.seconds

    def advance(self, step: int) -> None:
        self.step = step
        # All processes use one clock, so they take the same rate and stop at the same step.
        self.seconds = processes.broadcast(time.monotonic() - self._start_time)

    @property
    def progress(self) -> float:
        """The fraction of the budget that is spent, from 0 to 1."""
        return self._progress_at(self.step)

    @property
    def is_spent(self) -> bool:
        return self.progress >= 1

    def learning_rate_factor(self) -> float:
        """Return the next step's fraction of the peak rate: linear warm-up, hold, linear decay."""
        # Trainer takes one step even with finish=true. That step must not change the weights.
        if self.is_spent:
            return 0
        warmup = self._settings.warmup
        decay = self._settings.decay * (1 - warmup)
        warmup_factor = self._progress_at(self.step + 1) / warmup if warmup else 1
        decay_factor = (1 - self.progress) / decay if decay else 1
        return min(warmup_factor, 1, decay_factor)

    def _progress_at(self, step: int) -> float:
        settings = self._settings
        if settings.finish:
            return 1
        step_progress = step / settings.steps if settings.steps else 0
        time_progress = self.seconds / 60 / settings.minutes if settings.minutes else 0
        return min(1, max(step_progress, time_progress))
