"""The one budget for the memory that requests in progress may hold."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from galvan_core.support.errors import OverloadedError, TooLargeError

# These keep large requests from shutting out smaller ones. A request may always have FREE_BYTES,
# and a large one must leave a part of the budget unused. What is only borrowed soon comes back, so
# it takes more of that to make a request large.
FREE_BYTES = 2**17
_LARGE_BYTES = 2**22
_LARGE_BYTES_WITH_BORROWED = 2**25
_SHARE_FOR_LARGE = 3 / 4


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self._lock = threading.Lock()

    def resize(self, old_size: int, new_size: int, *, is_large: bool) -> None:
        """Change what one request holds, or raise if it may not have that much."""
        growth = max(new_size, FREE_BYTES) - max(old_size, FREE_BYTES)
        if not growth:
            return
        limit = int(self.limit * _SHARE_FOR_LARGE) if is_large else self.limit
        if new_size > limit:
            raise TooLargeError(
                f"This request needs more memory than the {limit // 2**20:,} MB that one may hold "
                "(see --request-memory-mb). Send less, or ask for less, at a time."
            )
        with self._lock:
            if growth > 0 and self.used + growth > limit:
                raise OverloadedError(
                    "The requests in progress hold all the memory that they may share "
                    "(see --request-memory-mb). Try again shortly."
                )
            self.used += growth


class Reservation:
    """One request's share of a budget. With no budget, as for a Python call, it refuses nothing."""

    def __init__(self, budget: MemoryBudget | None = None) -> None:
        self._budget = budget
        self.size = 0
        self._borrowed = 0

    def reserve(self, size: int) -> None:
        """Claim memory before it is allocated, until the reply has been sent."""
        self.resize(self.size + size)

    @contextmanager
    def borrowing(self, size: int) -> Iterator[None]:
        """Claim memory that is freed again by the end of the block."""
        self._resize(self.size + size, self._borrowed + size)
        try:
            yield
        finally:
            self._resize(self.size - size, self._borrowed - size)

    def resize(self, size: int) -> None:
        self._resize(size, self._borrowed)

    def _resize(self, size: int, borrowed: int) -> None:
        if self._budget:
            is_large = size - borrowed > _LARGE_BYTES or size > _LARGE_BYTES_WITH_BORROWED
            self._budget.resize(self.size, size, is_large=is_large)
        self._borrowed = borrowed
        self.size = size
