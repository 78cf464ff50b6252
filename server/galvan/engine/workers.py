"""The threads that run batches, shared by every model and caller."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from galvan.engine.caller import current_caller
from galvan.engine.cores import usable_cores
from galvan.engine.scheduler import Item, Scheduler, Ticket
from galvan.engine.settings import EngineSettings
from galvan.errors import AbandonedError, InferenceError, OverloadedError, UnavailableError
from galvan_export.device import CPU, find_device
from galvan_export.session import Session
from galvan_export.tokenizer import Tokens
from galvan_export.weights import Floats

log = logging.getLogger("galvan")


@dataclass(frozen=True)
class Output:
    """One output of one loaded graph."""

    session: Session
    name: str


@dataclass(eq=False)
class _Request:
    remaining: int = 0
    started: float = 0.0
    done: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Input(Item):
    group: Output
    tokens: Tokens
    requests: list[_Request] = field(default_factory=list)
    result: Floats | None = None
    failure: str = ""


class Workers:
    def __init__(self, settings: EngineSettings) -> None:
        self.device = find_device(settings.device)
        on_cpu = self.device == CPU
        self.count = self._free = settings.workers or (usable_cores() if on_cpu else 1)
        batch_tokens = settings.batch_tokens or (256 if on_cpu else 8192)
        self._scheduler: Scheduler[_Input] = Scheduler(batch_tokens, settings.queue_tokens)
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [
            threading.Thread(target=self._work, name=f"galvan-worker-{index}", daemon=True)
            for index in range(self.count)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def healthy(self) -> bool:
        return not self._closed and all(thread.is_alive() for thread in self._threads)

    @property
    def queued_tokens(self) -> int:
        return self._scheduler.queued_tokens

    def close(self) -> None:
        """Finish the work that was admitted, then stop."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def check_room(self, *, small: bool) -> None:
        if self._closed:
            raise UnavailableError("The engine is closed.")
        if not self._scheduler.has_room(small=small):
            raise OverloadedError("The queue is full. Try again shortly.")

    def run(self, output: Output, inputs: Sequence[Tokens]) -> list[Floats]:
        """Queue the inputs, all or none, and wait for their results."""
        caller, request, queued = current_caller(), _Request(), time.perf_counter()
        items = [_Input(output, len(tokens), tokens, [request]) for tokens in inputs]
        request.remaining = len(items)
        ticket = Ticket(items)
        with self._changed:
            self.check_room(small=ticket.small)
            self._scheduler.add(ticket)
            self._changed.notify()
        caller.on_leave = request.done.set
        try:
            if request.remaining and not caller.left:
                request.done.wait()
        finally:
            with self._changed:
                self._scheduler.drop(ticket)
        started = request.started or queued
        caller.seconds["queue"] += started - queued
        caller.seconds["inference"] += time.perf_counter() - started
        caller.tokens += sum(map(len, inputs))
        return _results(items)

    def _work(self) -> None:
        while batch := self._next_batch():
            _compute(batch)
            with self._changed:
                self._free += 1
                for item in batch:
                    for request in item.requests:
                        request.remaining -= 1
                        if item.failure or not request.remaining:
                            request.done.set()

    def _next_batch(self) -> list[_Input]:
        with self._changed:
            while not (batch := self._scheduler.take(self._free)) and not self._closed:
                self._changed.wait()
            if batch:
                self._free -= 1
            if self._scheduler.queued_tokens:
                self._changed.notify()
            now = time.perf_counter()
            for item in batch:
                for request in item.requests:
                    request.started = request.started or now
            return batch


def _compute(batch: list[_Input]) -> None:
    output = batch[0].group
    try:
        results = output.session.run([item.tokens for item in batch], output.name)
    except Exception as error:  # whatever it is, the worker must live and the callers must hear
        if len(batch) > 1:  # alone, only the input at fault fails
            for item in batch:
                _compute([item])
        else:
            log.error("The model failed on an input of %d tokens: %r", batch[0].length, error)
            batch[0].failure = "failed (the log has the cause)"
        return
    for item, result in zip(batch, results, strict=True):
        if np.isfinite(result).all():
            item.result = result
        else:
            item.failure = "gave numbers that are not finite"


def _results(items: list[_Input]) -> list[Floats]:
    for index, item in enumerate(items):
        if item.failure:
            raise InferenceError(f"On input {index}, the model {item.failure}.")
    results = [item.result for item in items if item.result is not None]
    if len(results) < len(items):
        raise AbandonedError("The caller left.")
    return results
