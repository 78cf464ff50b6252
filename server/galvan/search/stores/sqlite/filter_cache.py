"""The memory that the answers and columns of all the collections in a process share."""

import threading
from typing import Protocol

from cachetools import LRUCache

MAX_BYTES = 128 * 2**20


class Kept(Protocol):
    @property
    def nbytes(self) -> int: ...


_cache: LRUCache[Kept, int] = LRUCache(MAX_BYTES, getsizeof=lambda size: size)
_lock = threading.Lock()


def keep(item: Kept) -> None:
    """Keep an item alive, at the cost of those that have gone unused for longest."""
    size = item.nbytes
    with _lock:
        _cache.pop(item, None)
        if size <= _cache.maxsize:
            _cache[item] = size


def clear() -> None:
    with _lock:
        _cache.clear()


def drop(item: Kept) -> None:
    with _lock:
        _cache.pop(item, None)
