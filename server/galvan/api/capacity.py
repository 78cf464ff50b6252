"""What the requests in progress share: their number, memory, file handles and the interpreter."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from galvan.api.settings import MAX_UPLOADS, ServerSettings
from galvan.engine.memory import MemoryBudget
from galvan_core.support.errors import OverloadedError
from galvan_core.support.handles import connection_handles, upload_handles

_HANDLES_PER_UPLOAD = 2  # A form passes through a temporary file.
_HEARTBEAT_SECONDS = 0.05
_MAX_LOOP_DELAY_SECONDS = 0.15


class Slots:
    """Counts what is in progress, and refuses more than a limit. Only the event loop uses it."""

    def __init__(self, limit: int, noun: str) -> None:
        self.limit = limit
        self.used = 0
        self._noun = noun

    def __enter__(self) -> None:
        if self.used >= self.limit:
            raise OverloadedError(
                f"The limit of {self.limit:,} {self._noun} in progress is reached. "
                "Try again shortly."
            )
        self.used += 1

    def __exit__(self, *_: object) -> None:
        self.used -= 1


class LoopPriority:
    """Python gives every thread an equal turn, so many busy ones would starve the event loop."""

    def __init__(self) -> None:
        self._last_heartbeat = math.inf
        self._loop_thread: int | None = None

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        self._loop_thread = threading.get_ident()
        heartbeat = asyncio.create_task(self._beat())
        try:
            yield
        finally:
            heartbeat.cancel()
            self._last_heartbeat = math.inf

    async def _beat(self) -> None:
        while True:
            self._last_heartbeat = time.monotonic()
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    def give_way(self) -> None:
        """Put a request's thread to sleep for as long as the loop is late."""
        if threading.get_ident() == self._loop_thread:
            return
        while time.monotonic() - self._last_heartbeat > _MAX_LOOP_DELAY_SECONDS:
            time.sleep(_HEARTBEAT_SECONDS)


class Capacity:
    def __init__(self, settings: ServerSettings) -> None:
        self.max_connections = min(settings.max_connections, connection_handles())
        # The other connections are kept for refusals and health checks.
        max_requests = min(settings.max_requests, self.max_connections * 3 // 4)
        self.requests = Slots(max_requests, "requests")
        self.uploads = Slots(min(MAX_UPLOADS, upload_handles() // _HANDLES_PER_UPLOAD), "uploads")
        self.memory = MemoryBudget(settings.request_memory_bytes)
        self.loop_priority = LoopPriority()

    @property
    def is_scarce(self) -> bool:
        """Whether over half of any budget is in use."""
        budgets = (self.requests, self.uploads, self.memory)
        return any(2 * budget.used > budget.limit for budget in budgets)
