"""Decides which inputs run next. Pure policy: no threads, clocks or models.

There is no timer. A free worker takes a batch from whatever is waiting, so batches grow with load.
"""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

SMALL_TOKENS = 512  # a request up to this size goes before bulk work
_SMALL_BATCHES_IN_A_ROW = 4  # then bulk work gets a batch, so that it never starves
_TURN_TOKENS = 16_384  # how much of one bulk request runs before the next one's turn
_SMALLEST_SHARE = 32  # below this, reading the weights costs more than another core gains
_PADDING = 1.5  # attention pads a batch to its longest input, up to this multiple of the budget


@dataclass(eq=False)
class Item:
    """One input. Several tickets may hold it; it is taken once."""

    group: Hashable
    """Only items of one group can share a batch."""
    length: int
    taken: bool = field(default=False, init=False)


ItemT = TypeVar("ItemT", bound=Item)


class Ticket(Generic[ItemT]):
    """A request's place in the queue."""

    def __init__(self, items: Iterable[ItemT]) -> None:
        # Longest first: neighbours need little padding, and the workers finish together.
        self.waiting = deque(sorted(items, key=lambda item: -item.length))
        self.small = sum(item.length for item in self.waiting) <= SMALL_TOKENS
        self.turn = _TURN_TOKENS


@dataclass
class _Lane(Generic[ItemT]):
    tickets: deque[Ticket[ItemT]] = field(default_factory=deque)
    tokens: int = 0


class Scheduler(Generic[ItemT]):
    def __init__(self, batch_tokens: int, queue_tokens: int) -> None:
        self._batch_tokens, self._queue_tokens = batch_tokens, queue_tokens
        self._small: _Lane[ItemT] = _Lane()
        self._bulk: _Lane[ItemT] = _Lane()
        self._small_streak = 0

    @property
    def queued_tokens(self) -> int:
        return self._small.tokens + self._bulk.tokens

    def has_room(self, *, small: bool) -> bool:
        """A request's own size does not count, so a large one is never refused for ever."""
        return self._lane(small).tokens < self._queue_tokens

    def add(self, ticket: Ticket[ItemT]) -> None:
        if ticket.waiting:
            lane = self._lane(ticket.small)
            lane.tickets.append(ticket)
            lane.tokens += sum(item.length for item in ticket.waiting)

    def drop(self, ticket: Ticket[ItemT]) -> None:
        if ticket.waiting:
            lane = self._lane(ticket.small)
            lane.tickets.remove(ticket)
            lane.tokens -= sum(item.length for item in ticket.waiting)
            ticket.waiting.clear()

    def take(self, free_workers: int = 1) -> list[ItemT]:
        """The next batch, leaving a share for the other free workers. Empty if nothing waits."""
        while self.queued_tokens:
            bulk_is_due = self._bulk.tokens and self._small_streak >= _SMALL_BATCHES_IN_A_ROW
            lane = self._small if self._small.tokens and not bulk_is_due else self._bulk
            self._small_streak = self._small_streak + 1 if lane is self._small else 0
            share = max(-(-lane.tokens // free_workers), _SMALLEST_SHARE)
            if batch := self._fill(lane, min(self._batch_tokens, share)):
                return batch
        return []

    def _lane(self, small: bool) -> _Lane[ItemT]:
        return self._small if small else self._bulk

    def _fill(self, lane: _Lane[ItemT], budget: int) -> list[ItemT]:
        batch: list[ItemT] = []
        tokens = longest = 0
        for ticket in list(lane.tickets):
            while ticket.waiting:
                item = ticket.waiting[0]
                if not item.taken:
                    padded = (len(batch) + 1) * max(longest, item.length)
                    fits = (
                        tokens + item.length <= budget and padded <= _PADDING * self._batch_tokens
                    )
                    if batch and not (fits and item.group == batch[0].group):
                        break
                    item.taken = True
                    batch.append(item)
                    tokens, longest = tokens + item.length, max(longest, item.length)
                ticket.waiting.popleft()
                ticket.turn -= item.length
                lane.tokens -= item.length
            if not ticket.waiting:
                lane.tickets.remove(ticket)
            elif batch[0].group == ticket.waiting[0].group:
                break  # full; nothing behind this ticket may pass it
        if lane.tickets and lane.tickets[0].turn <= 0:
            lane.tickets[0].turn = _TURN_TOKENS
            lane.tickets.rotate(-1)
        return batch
