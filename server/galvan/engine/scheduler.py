"""Decides which inputs run next. This is pure policy, with no threads, clocks or models.

There is no timer. A free worker takes a batch from whatever is waiting, so batches grow with load.
"""

import math
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, TypeVar

_SMALL_REQUEST_TOKENS = 512
# After this many batches in a row, a queue leaves one to those behind it, so that none starves.
_BATCHES_IN_A_ROW = 4
# A bulk request runs this many tokens before the next one has its turn.
_TURN_TOKENS = 16_384
# For a smaller batch, reading the weights costs more than another core gains.
_MIN_SHARE_TOKENS = 32
# Attention pads a batch to its longest input. That may take this multiple of the batch's budget.
_MAX_PADDING_FACTOR = 1.5


@dataclass(eq=False)
class Item:
    """One input. Several tickets may hold it, but it is taken only once."""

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
        if background:
            return cls.BACKGROUND
        return cls.SMALL if tokens <= _SMALL_REQUEST_TOKENS else cls.BULK


class Ticket(Generic[ItemT]):
    """A request's place in a queue."""

    def __init__(self, items: Iterable[ItemT], *, background: bool = False) -> None:
        # With the longest first, neighbours need little padding and the workers finish together.
        self.waiting = deque(sorted(items, key=lambda item: -item.length))
        self.priority = Priority.of(self.tokens, background=background)
        self.turn_tokens_left = _TURN_TOKENS

    @property
    def tokens(self) -> int:
        return sum(item.length for item in self.waiting)


@dataclass
class _Queue(Generic[ItemT]):
    """The tickets of one priority."""

    tickets: deque[Ticket[ItemT]] = field(default_factory=deque)
    tokens: int = 0
    batches_in_a_row: int = 0


class Scheduler(Generic[ItemT]):
    def __init__(self, batch_tokens: int, queue_tokens: int) -> None:
        self._batch_tokens = batch_tokens
        self._queue_tokens = queue_tokens
        self._queues = [_Queue[ItemT]() for _ in Priority]

    @property
    def queued_tokens(self) -> int:
        return sum(queue.tokens for queue in self._queues)

    def has_capacity(self, priority: Priority) -> bool:
        """A request's own size does not count, so a large one is not refused for ever.

        Background work is never refused, since a job queues one batch at a time.
        """
        return priority == Priority.BACKGROUND or self._queues[priority].tokens < self._queue_tokens

    def add(self, ticket: Ticket[ItemT]) -> None:
        if ticket.waiting:
            queue = self._queues[ticket.priority]
            queue.tickets.append(ticket)
            queue.tokens += ticket.tokens

    def drop(self, ticket: Ticket[ItemT]) -> None:
        if ticket.waiting:
            queue = self._queues[ticket.priority]
            queue.tickets.remove(ticket)
            queue.tokens -= ticket.tokens
            ticket.waiting.clear()

    def take(self, free_workers: int = 1) -> list[ItemT]:
        """Return the next batch, leaving a share for the other free workers. It may be empty."""
        while self.queued_tokens:
            queue = self._next_queue()
            share = max(math.ceil(queue.tokens / free_workers), _MIN_SHARE_TOKENS)
            batch = self._fill_batch(queue, min(self._batch_tokens, share))
            if batch:
                return batch
        return []

    def _next_queue(self) -> _Queue[ItemT]:
        *ahead, last = (queue for queue in self._queues if queue.tokens)
        for queue in ahead:
            if queue.batches_in_a_row < _BATCHES_IN_A_ROW:
                queue.batches_in_a_row += 1
                return queue
            queue.batches_in_a_row = 0
        return last

    def _fill_batch(self, queue: _Queue[ItemT], budget: int) -> list[ItemT]:
        batch: list[ItemT] = []
        tokens = 0
        longest = 0
        max_padded_tokens = _MAX_PADDING_FACTOR * self._batch_tokens
        for ticket in list(queue.tickets):
            while ticket.waiting:
                item = ticket.waiting[0]
                if not item.taken:
                    padded_tokens = (len(batch) + 1) * max(longest, item.length)
                    fits = tokens + item.length <= budget and padded_tokens <= max_padded_tokens
                    if batch and not (fits and item.group == batch[0].group):
                        break
                    item.taken = True
                    batch.append(item)
                    tokens += item.length
                    longest = max(longest, item.length)
                ticket.waiting.popleft()
                ticket.turn_tokens_left -= item.length
                queue.tokens -= item.length
            if not ticket.waiting:
                queue.tickets.remove(ticket)
            elif batch[0].group == ticket.waiting[0].group:
                break  # The batch is full, and no later ticket may overtake this one.
        if queue.tickets and queue.tickets[0].turn_tokens_left <= 0:
            queue.tickets[0].turn_tokens_left = _TURN_TOKENS
            queue.tickets.rotate(-1)
        return batch
