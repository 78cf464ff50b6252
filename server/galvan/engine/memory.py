"""The one budget for the memory that requests in progress may hold."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from galvan_core.support.errors import OverloadedError, TooLargeError

FREE_BYTES = 2**18
"""A request may always have this much, so large requests cannot shut out small ones."""


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self._lock = threading.Lock()

    def change(self, size: int) -> None:
        """Take some bytes, or give them back if `size` is negative."""
        with self._lock:
            if self.used + size > self.limit:
                raise OverloadedError(
                    f"The requests in progress hold the {self.limit // 2**20:,} MB of memory that "
                    "they may share. Try again shortly."
                )
            self.used += size


class Reservation:
    """One request's share of a budget. With no budget, as for a Python call, it refuses nothing."""

    def __init__(self, budget: MemoryBudget | None = None) -> None:
        self._budget = budget
        self.size = 0

    def reserve(self, size: int) -> None:
        """Claim memory before it is allocated, until the reply has been sent."""
        self.resize(self.size + size)

    @contextmanager
    def borrowing(self, size: int) -> Iterator[None]:
        """Claim memory that is freed again by the end of the block."""
        self.reserve(size)
        try:
            yield
        finally:
            self.resize(self.size - size)

    def resize(self, size: int) -> None:
        if self._budget and max(size, self.size) > FREE_BYTES:
            if size > self._budget.limit:
                raise TooLargeError(
                    f"This request needs over {self._budget.limit // 2**20:,} MB of memory "
                    "(--request-memory-mb). Send less, or ask for less, at a time."
                )
            self._budget.change(max(size, FREE_BYTES) - max(self.size, FREE_BYTES))
        self.size = size
