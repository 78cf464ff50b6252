"""Groups a stream of items into lists of a bounded size."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# Enough text to keep the workers busy between two commits, and little enough to lose in a crash.
_BATCH_TEXTS = 512
_BATCH_CHARACTERS = 500_000


def batched(
    items: Iterable[T],
    size: int | None = None,
    *,
    weight: Callable[[T], int] = lambda _: 0,
    max_weight: float = math.inf,
) -> Iterator[list[T]]:
    """Yield lists that end at `size` items, or with the item that reaches `max_weight`."""
    batch: list[T] = []
    total = 0
    for item in items:
        batch.append(item)
        total += weight(item)
        if len(batch) == size or total >= max_weight:
            yield batch
            batch = []
            total = 0
    if batch:
        yield batch


def text_batches(items: Iterable[T], characters: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield batches of a size that suits embedding or storing texts."""
    return batched(items, _BATCH_TEXTS, weight=characters, max_weight=_BATCH_CHARACTERS)
