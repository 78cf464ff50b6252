"""Decides which inputs run next. Pure policy: no threads, clocks or models.

There is no timer. A free worker takes a batch from whatever is waiting, so batches grow with load.
"""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, TypeVar

_SMALL_TOKENS = 512  # a request up to this size goes before bulk work
_BATCHES_IN_A_ROW = 4  # then lower priorities get a batch, so that none starves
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


class Priority(IntEnum):
    SMALL = 0
    BULK = 1
    BACKGROUND = 2

    @classmethod
    def of(cls, tokens: int, *, background: bool = False) -> "Priority":
        return cls.BACKGROUND if background else cls.SMALL if tokens <= _SMALL_TOKENS else cls.BULK


class Ticket(Generic[ItemT]):
    """A request's place in the queue."""

    def __init__(self, items: Iterable[ItemT], *, background: bool = False) -> None:
        # Longest first: neighbours need little padding, and the workers finish together.
        self.waiting = deque(sorted(items, key=lambda item: -item.length))
        self.priority = Priority.of(self.tokens, background=background)
        self.turn = _TURN_TOKENS

    @property
    def tokens(self) -> int:
        return sum(item.length for item in self.waiting)


@dataclass
class _Lane(Generic[ItemT]):
    tickets: deque[Ticket[ItemT]] = field(default_factory=deque)
    tokens: int = 0
    streak: int = 0


class Scheduler(Generic[ItemT]):
    def __init__(self, batch_tokens: int, queue_tokens: int) -> None:
        self._batch_tokens, self._queue_tokens = batch_tokens, queue_tokens
        self._lanes = [_Lane[ItemT]() for _ in Priority]

    @property
    def queued_tokens(self) -> int:
        return sum(lane.tokens for lane in self._lanes)

    def has_room(self, priority: Priority) -> bool:
        """A request's own size does not count, so a large one is never refused for ever.

        Background work is never refused: a job queues one batch at a time.
        """
        return priority == Priority.BACKGROUND or self._lanes[priority].tokens < self._queue_tokens

    def add(self, ticket: Ticket[ItemT]) -> None:
        if ticket.waiting:
            lane = self._lanes[ticket.priority]
            lane.tickets.append(ticket)
            lane.tokens += ticket.tokens

    def drop(self, ticket: Ticket[ItemT]) -> None:
        if ticket.waiting:
            lane = self._lanes[ticket.priority]
            lane.tickets.remove(ticket)
            lane.tokens -= ticket.tokens
            ticket.waiting.clear()

    def take(self, free_workers: int = 1) -> list[ItemT]:
        """The next batch, leaving a share for the other free workers. Empty if nothing waits."""
        while self.queued_tokens:
            lane = self._next_lane()
            share = max(-(-lane.tokens // free_workers), _SMALLEST_SHARE)
            if batch := self._fill(lane, min(self._batch_tokens, share)):
                return batch
        return []

    def _next_lane(self) -> _Lane[ItemT]:
        *ahead, last = (lane for lane in self._lanes if lane.tokens)
        for lane in ahead:
            lane.streak = (lane.streak + 1) % (_BATCHES_IN_A_ROW + 1)
            if lane.streak:
                return lane
        return last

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
