"""The threads that run batches, shared by every model and caller."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache

from galvan.engine.caller import current_caller
from galvan.engine.scheduler import Item, Priority, Scheduler, Ticket
from galvan.engine.settings import EngineSettings
from galvan_core.bundle.manifest import Bundle
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.runtime.onnx.device import find_device
from galvan_core.runtime.onnx.session import Session
from galvan_core.support.arrays import Floats
from galvan_core.support.cores import usable_cores
from galvan_core.support.errors import (
    AbandonedError,
    InferenceError,
    OverloadedError,
    UnavailableError,
)

log = logging.getLogger("galvan")

_ENTRY_BYTES = 600  # what Python spends on a cache entry besides its numbers
_LONE_THREADS = 4
_LONE_BYTES = 500_000_000  # the largest bundle that is held twice unasked


@dataclass(frozen=True)
class Output:
    """One output of one loaded graph."""

    session: Session
    name: str
    build_id: str
    lone_session: Session | None = None
    """The same graph on several threads, for a batch that has the machine to itself."""

    def key(self, tokens: Tokens) -> Hashable:
        """All that decides a result. Prompts and cutting are in the ids; the rest comes after."""
        return self.build_id, self.name, tokens.ids.tobytes(), tokens.second, tokens.prompt


@dataclass(eq=False)
class _Request:
    remaining: int = 0
    started: float = 0.0
    done: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Input(Item):
    group: Output
    tokens: Tokens
    key: Hashable
    requests: set[_Request] = field(default_factory=set)
    result: Floats | None = None
    failure: str = ""


class Workers:
    def __init__(self, settings: EngineSettings) -> None:
        self.device = find_device(settings.device, arena=settings.arena)
        self.count = self._free = settings.workers or (usable_cores() if self.device.is_cpu else 1)
        self._lone_threads = settings.lone_threads
        self.batch_tokens = settings.batch_tokens or (256 if self.device.is_cpu else 8192)
        self.inputs: Counter[str] = Counter()
        """How many inputs were computed, found in the cache, or shared with one in flight."""
        self.on_batch: Callable[[int, int, float], object] | None = None
        """Hears of each batch's inputs, tokens and seconds."""
        self.cache: LRUCache[Hashable, tuple[Floats, int]] = LRUCache(
            settings.cache_mb * 2**20, getsizeof=lambda entry: entry[1]
        )
        self._scheduler: Scheduler[_Input] = Scheduler(self.batch_tokens, settings.queue_tokens)
        self._in_flight: dict[Hashable, _Input] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._lone_batches = 1  # how many in a row found the others idle; a start counts as one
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

    def lone_session(self, bundle: Bundle) -> Session | None:
        """ONNX Runtime fixes a session's threads as it loads, so this is a second copy."""
        usual = min(self.count, usable_cores(), _LONE_THREADS) if bundle.size <= _LONE_BYTES else 1
        threads = (self._lone_threads or usual) if self.device.is_cpu else 1
        return Session(bundle, "task", device=self.device, threads=threads) if threads > 1 else None

    def close(self) -> None:
        """Finish the work that was admitted, then stop."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def check_room(self, priority: Priority) -> None:
        if self._closed:
            raise UnavailableError("The engine is closed.")
        if not self._scheduler.has_room(priority):
            raise OverloadedError("The queue is full. Try again shortly.")

    def run(self, output: Output, inputs: Sequence[Tokens]) -> list[Floats]:
        """Queue the inputs, all or none, and wait for their results, which are read-only."""
        caller, request, queued = current_caller(), _Request(), time.perf_counter()
        tokens = sum(map(len, inputs))
        caller.check_size(tokens)
        fresh = [_Input(output, len(one), one, output.key(one)) for one in inputs]
        with self._changed:
            items, ticket = self._admit(fresh, request)
        caller.on_leave = request.done.set
        try:
            if request.remaining and not caller.left:
                request.done.wait()
        finally:
            with self._changed:
                self._withdraw(ticket, request)
        started = request.started or queued
        caller.seconds["queue"] += started - queued
        caller.seconds["inference"] += time.perf_counter() - started
        caller.tokens += tokens
        return _results(items)

    def _admit(self, fresh: list[_Input], request: _Request) -> tuple[list[_Input], Ticket[_Input]]:
        """Each input as the item that stands for it: itself, or its equal that came first."""
        missing: dict[Hashable, _Input] = {}
        for item in fresh:
            if entry := self.cache.get(item.key):
                item.result = entry[0]
            else:
                missing.setdefault(item.key, self._in_flight.get(item.key, item))
        ticket = Ticket(missing.values(), background=current_caller().background)
        self.check_room(ticket.priority)
        for item in missing.values():
            item.requests.add(request)
        request.remaining = len(missing)
        self._in_flight |= missing
        if missing:
            self._scheduler.add(ticket)
            self._changed.notify()
        items = [missing.get(item.key, item) for item in fresh]
        self.inputs["cached"] += sum(item.result is not None for item in fresh)
        self.inputs["shared"] += sum(a is not b for a, b in zip(items, fresh, strict=True))
        return items, ticket

    def _withdraw(self, ticket: Ticket[_Input], request: _Request) -> None:
        """Forget what a request that failed or was abandoned still has waiting."""
        for item in ticket.waiting:
            item.requests.discard(request)
            if not item.requests and not item.taken:
                del self._in_flight[item.key]
        self._scheduler.drop(ticket)

    def _work(self) -> None:
        while batch := self._next_batch():
            start = time.perf_counter()
            # Read without the lock: a stale answer costs only time. One lone batch proves little,
            # since two clients that take turns give one every other time.
            _compute(batch, lone=self._lone_batches > 1)
            if self.on_batch:
                tokens = sum(item.length for item in batch)
                self.on_batch(len(batch), tokens, time.perf_counter() - start)
            with self._changed:
                self._free += 1
                self.inputs["computed"] += len(batch)
                for item in batch:
                    self._finish(item)

    def _next_batch(self) -> list[_Input]:
        with self._changed:
            while not (batch := self._scheduler.take(self._free)) and not self._closed:
                self._changed.wait()
            if batch:
                self._free -= 1
                lone = self._free == self.count - 1 and not self.queued_tokens
                self._lone_batches = self._lone_batches + 1 if lone else 0
            if self._scheduler.queued_tokens:
                self._changed.notify()
            now = time.perf_counter()
            for item in batch:
                for request in item.requests:
                    request.started = request.started or now
            return batch

    def _finish(self, item: _Input) -> None:
        del self._in_flight[item.key]
        if item.result is not None:
            size = item.result.nbytes + item.tokens.ids.nbytes + _ENTRY_BYTES
            if size <= self.cache.maxsize / 16:  # one large entry must not push out many
                self.cache[item.key] = item.result, size
        for request in item.requests:
            request.remaining -= 1
            if item.failure or not request.remaining:
                request.done.set()


def _compute(batch: list[_Input], *, lone: bool = False) -> None:
    output = batch[0].group
    session = (lone and output.lone_session) or output.session
    try:
        results = session.run([item.tokens for item in batch], output.name)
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
            item.result = result.copy()  # a view would keep the whole batch alive in the cache
            item.result.flags.writeable = False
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
