"""How much of a run is spent, and the learning rate that follows from it."""

import time

from galvan_training.loop import processes
from galvan_training.loop.settings import LoopSettings


class Budget:
    def __init__(self, settings: LoopSettings, step: int = 0, seconds: float = 0) -> None:
        self.step, self.seconds = step, seconds
        self._settings = settings
        self.start()

    def start(self) -> None:
        """The clock counts from here, on top of what was spent before."""
        self._began = time.monotonic() - self.seconds

    def advance(self, step: int) -> None:
        # One clock, so that all processes take the same rate and stop at the same step.
        self.step, self.seconds = step, processes.from_main(time.monotonic() - self._began)

    @property
    def spent(self) -> float:
        return self._spent_by(self.step)

    def rate(self) -> float:
        """The next step's share of the peak rate: it rises, may hold, and falls to zero."""
        if self.spent >= 1:  # Trainer takes one step even of a run that is only being finished
            return 0
        warmup = self._settings.warmup
        fall = self._settings.decay * (1 - warmup)
        rising = self._spent_by(self.step + 1) / warmup if warmup else 1
        falling = (1 - self.spent) / fall if fall else 1
        return min(rising, 1, falling)

    def _spent_by(self, step: int) -> float:
        if self._settings.finish:
            return 1
        steps, minutes = self._settings.steps, self._settings.minutes
        return min(
            1, max(step / steps if steps else 0, self.seconds / 60 / minutes if minutes else 0)
        )
