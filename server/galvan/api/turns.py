"""Lets only a few requests compute at a time.

Python gives every thread an equal share of the interpreter, so many busy ones would starve the
event loop. A request's thread therefore waits for a turn between pieces of long work.
"""

import asyncio
import math
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent import futures
from typing import Any

_TURN_SECONDS = 0.02
# A turn is taken away after this long, since its holder may be waiting for a lock.
_LONGEST_TURN_SECONDS = 0.25
_HEARTBEAT_SECONDS = 0.05
_LATE_SECONDS = 0.15
_LONGEST_PAUSE_SECONDS = 1


class Turns:
    """Hands out turns in order of asking, and none while the event loop is late."""

    def __init__(self, count: int) -> None:
        self.loop_thread: int | None = None
        self._count = count
        self._starting = asyncio.Lock()
        self._lock = threading.Lock()
        self._waiting: deque[threading.Event] = deque()
        self._started_at: dict[threading.Event, float] = {}
        self._last_heartbeat = math.inf

    @property
    def is_loop_late(self) -> bool:
        return time.monotonic() - self._last_heartbeat > _LATE_SECONDS

    def take(self) -> threading.Event:
        turn = threading.Event()
        with self._lock:
            self._waiting.append(turn)
            self._hand_out()
        turn.wait()
        return turn

    def give_back(self, turn: threading.Event) -> None:
        with self._lock:
            self._started_at.pop(turn, None)
            self._hand_out()

    async def until_loop_is_on_time(self) -> None:
        async with self._starting:  # Those who have waited go on one at a time.
            while self.is_loop_late:
                await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def watch(self, listeners: Sequence[socket.socket]) -> None:
        """Run on the event loop until cancelled. From then on, nothing waits for a turn."""
        self.loop_thread = threading.get_ident()
        self._last_heartbeat = time.monotonic()
        try:
            while True:
                await asyncio.sleep(_HEARTBEAT_SECONDS)
                # The loop accepts one connection in each cycle, so a queue of them is a delay too.
                queued, _, _ = select.select(listeners, [], [], 0)
                self._beat(is_behind=bool(queued))
        finally:
            with self._lock:
                self._last_heartbeat = math.inf
                self._hand_out()

    def _beat(self, *, is_behind: bool) -> None:
        now = time.monotonic()
        with self._lock:
            if not is_behind or now - self._last_heartbeat > _LONGEST_PAUSE_SECONDS:
                self._last_heartbeat = now
            for turn, started_at in list(self._started_at.items()):
                if now - started_at > _LONGEST_TURN_SECONDS:
                    del self._started_at[turn]
            self._hand_out()

    def _hand_out(self) -> None:
        if self.is_loop_late:
            return
        is_watched = self._last_heartbeat != math.inf
        while self._waiting and not (is_watched and len(self._started_at) >= self._count):
            turn = self._waiting.popleft()
            self._started_at[turn] = time.monotonic()
            turn.set()


class TurnTaker:
    """One request's use of the turns. Short work needs none, unless the event loop is late."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._turn: threading.Event | None = None
        self._turn_end: float | None = None

    def give_way(self) -> None:
        if self._turn_end is None:
            needs_turn = self._turns.is_loop_late
        elif time.monotonic() > self._turn_end:
            needs_turn = True
        else:
            return
        if needs_turn and threading.get_ident() != self._turns.loop_thread:
            self.rest()
            self._turn = self._turns.take()
        self._turn_end = time.monotonic() + _TURN_SECONDS

    def wait(self, future: futures.Future[Any], timeout: float | None) -> None:
        self.rest()
        futures.wait([future], timeout)

    def rest(self) -> None:
        if self._turn:
            self._turns.give_back(self._turn)
        self._turn = None
        self._turn_end = None
