"""Shares file handles or memory among collections, taking it back from those idle longest."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from galvan.engine.caller import stop_if_abandoned
from galvan_core.support.errors import OverloadedError

_CLAIM_SECONDS = 30
_YIELD_SECONDS = 0.25


class Holder(Protocol):
    def release(self) -> None:
        """Free everything that was claimed. Nobody uses the holder meanwhile."""


class _Borrower:
    def release(self) -> None:
        pass


class Pool:
    def __init__(self, limit: int, resource: str) -> None:
        self.limit = limit
        self.used = 0
        self._resource = resource
        self._amounts: OrderedDict[Holder, int] = OrderedDict()  # The longest idle comes first.
        self._users: Counter[Holder] = Counter()
        self._releasing: set[Holder] = set()
        self._waiting_claims = 0
        self._changed = threading.Condition(threading.Lock())

    @contextmanager
    def using(self, holder: Holder) -> Iterator[None]:
        """Within the block, the holder is not released."""
        with self._changed:
            # Holders that are always busy would starve a claim, so new users let them fall idle.
            self._changed.wait_for(lambda: not self._waiting_claims, _YIELD_SECONDS)
            self._changed.wait_for(lambda: holder not in self._releasing)
            self._users[holder] += 1
            if holder in self._amounts:
                self._amounts.move_to_end(holder)
        try:
            yield
        finally:
            with self._changed:
                self._users[holder] -= 1
                if not self._users[holder]:
                    del self._users[holder]
                    self._changed.notify_all()

    def try_claim(self, holder: Holder, amount: int) -> bool:
        """Make this the whole share of a holder that is in use, unless busy holders prevent it."""
        with self._changed:
            return self._claim_from_idle(holder, amount)

    def claim(self, holder: Holder, amount: int) -> None:
        """Like `try_claim`, but wait for busy holders."""
        deadline = time.monotonic() + _CLAIM_SECONDS
        with self._changed:
            while not self._claim_from_idle(holder, amount):
                stop_if_abandoned()
                if time.monotonic() > deadline:
                    raise OverloadedError(
                        f"Busy collections hold all the {self._resource}. Try again shortly."
                    )
                self._waiting_claims += 1
                self._changed.wait(_YIELD_SECONDS)
                self._waiting_claims -= 1
            self._changed.notify_all()

    @contextmanager
    def borrowing(self, amount: int) -> Iterator[bool]:
        """Try to claim an amount for the length of the block, and yield whether it was granted."""
        borrower = _Borrower()
        try:
            with self.using(borrower):
                yield self.try_claim(borrower, amount)
        finally:
            self.remove(borrower)

    def remove(self, holder: Holder) -> None:
        """Release a holder, once its users have finished."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_idle(holder))
            self._release(holder)

    def _claim_from_idle(self, holder: Holder, amount: int) -> bool:
        while self.used - self._amounts.get(holder, 0) + amount > self.limit:
            busy = sum(self._amounts.get(user, 0) for user in self._users if user is not holder)
            if busy + amount > self.limit:
                return False
            idle = next(filter(self._is_idle, self._amounts), None)
            if idle is None:
                self._changed.wait()  # Another thread is releasing what this one needs.
            else:
                self._release(idle)
        self.used += amount - self._amounts.get(holder, 0)
        self._amounts[holder] = amount
        return True

    def _is_idle(self, holder: Holder) -> bool:
        return holder not in self._users and holder not in self._releasing

    def _release(self, holder: Holder) -> None:
        """Closing a file writes to the disk, so the pool is unlocked meanwhile."""
        self._releasing.add(holder)
        self._changed.release()
        try:
            holder.release()
        finally:
            self._changed.acquire()
            self._releasing.remove(holder)
            self.used -= self._amounts.pop(holder, 0)
            self._changed.notify_all()
