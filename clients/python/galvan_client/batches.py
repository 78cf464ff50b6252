"""Sends any iterable in requests of a size that the server takes, reading it only as needed."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar

from tqdm import tqdm

from galvan_client.errors import GalvanError, InvalidInputError, TooLargeError
from galvan_client.requests import Plan, encode

T = TypeVar("T")
R = TypeVar("R")

Items = Iterable[T] | AsyncIterable[T]
"""Only the async client can read an async iterable."""

BATCH_SIZE = 256
_MOST_INPUTS = 2048  # the server's limit
_BATCH_BYTES = 1_000_000  # a batch ends once it holds this much, to keep under the token limit
END: Any = object()


def in_batches(
    items: Items[T], send: Callable[[list[T], int], Plan[R]], size: int, progress: bool | None
) -> Plan[list[R]]:
    """What `send` returns for each batch. It is given the batch, and its first item's place."""
    if not 1 <= size <= _MOST_INPUTS:
        raise InvalidInputError(f"batch_size must be 1 to {_MOST_INPUTS:,}.")
    source = aiter(items) if isinstance(items, AsyncIterable) else iter(items)
    results, start = list[R](), 0
    with progress_bar(progress, total=len(items) if isinstance(items, Sized) else None) as bar:
        while batch := (yield from _take(source, size)):
            results += yield from _halving(batch, start, send)
            start += len(batch)
            bar.update(len(batch))
    return results


def progress_bar(shown: bool | None, **options: Any) -> "tqdm[Any]":
    """Unless told, it shows only on a terminal, and only for work that takes a while."""
    if shown is None:
        return tqdm(disable=None, delay=1, leave=False, **options)
    return tqdm(disable=not shown, **options)


def _take(source: Iterator[T] | AsyncIterator[T], size: int) -> Plan[list[T]]:
    batch, weight = list[T](), 0
    while len(batch) < size and weight < _BATCH_BYTES:
        item = (yield source) if isinstance(source, AsyncIterator) else next(source, END)
        if item is END:
            break
        batch.append(item)
        weight += len(encode(item))
    return batch


def _halving(batch: list[T], start: int, send: Callable[[list[T], int], Plan[R]]) -> Plan[list[R]]:
    """Only the server can count tokens, so it is left to say when a batch is too large."""
    try:
        return [(yield from send(batch, start))]
    except GalvanError as error:
        if not isinstance(error, TooLargeError) or len(batch) == 1:
            if start:
                error.add_note(f"This batch began at input {start:,}. Those before it are done.")
            raise
    half = len(batch) // 2
    first = yield from _halving(batch[:half], start, send)
    return first + (yield from _halving(batch[half:], start + half, send))
