"""Sends any iterable in requests of a size that the server takes, reading it only as needed."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar

from pydantic_core import from_json
from tqdm import tqdm

from galvan_client.errors import InvalidInputError, TooLargeError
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
    results, halves, done = list[R](), list[list[T]](), 0
    with progress_bar(progress, total=len(items) if isinstance(items, Sized) else None) as bar:
        try:
            while batch := halves.pop() if halves else (yield from _take(source, size)):
                try:
                    results.append((yield from send(batch, done)))
                except TooLargeError:  # only the server can count tokens
                    if len(batch) == 1:
                        raise
                    halves += batch[len(batch) // 2 :], batch[: len(batch) // 2]
                else:
                    done += len(batch)
                    bar.update(len(batch))
        except Exception as error:  # the iterable's own too
            if done:
                error.add_note(f"This batch began at input {done:,}. Those before it are done.")
            raise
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
        weight += len(sent := encode(item))
        # A document is kept as it was read, since a generator may fill the same one again.
        batch.append(from_json(sent) if sent.startswith(b"{") else item)
    return batch
