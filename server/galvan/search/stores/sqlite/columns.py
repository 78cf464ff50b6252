"""Keeps the fields that broad conditions use in memory, at two bytes for each value.

A column splits a field's sorted keys into bins, and records only the bin of each value. A condition
takes whole bins from memory, and leaves the few rows at its edges to SQLite. Answers are thus exact
for every kind of value, whatever its size.
"""

import threading
from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection
from contextlib import closing
from itertools import islice
from sqlite3 import Connection
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from galvan.data import keys
from galvan.data.keys import Key
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search.filters import KeyRange
from galvan.search.stores.sqlite import field_index
from galvan.search.stores.sqlite.arrays import Mask, grown

CACHE_BYTES = 128 * 2**20
"""The columns of all the collections in a process share this much."""
MAX_EXACT_KEYS = 32_000  # In a field with no more distinct keys, each has a bin of its own.
BIN_SIZE = 256  # In any other field, a bin holds about this many values.
MAX_CHANGES = 50_000  # New values may crowd into one bin, so after this many it is built again.
_MAX_SPLITS = 32_000  # Each split makes two bins, and a bin's number has 16 bits.
_BUILD_BYTES_PER_VALUE = 20
_BUILD_BYTES_PER_KEY = 500
_LOOKUP_BYTES_PER_EXTRA = 16

_Bins = NDArray[np.uint16]


class Column:
    """One field's values of one kind. Hold `lock` to use it."""

    def __init__(self, path: int, kind: Key) -> None:
        self.lock = threading.Lock()
        self._path = path
        self._range = keys.kind_range(kind)
        self._is_too_large = False
        self._clear()

    def _clear(self) -> None:
        self._is_built = False
        # Bin 2i + 2 holds `_splits[i]`, and the odd bins hold the keys between. 0 is no value.
        self._splits: list[Key] = []
        self._split_bytes = 0
        self._bins: _Bins = np.zeros(0, np.uint16)  # By document row.
        self._is_used: Mask = np.zeros(0, np.bool_)  # By bin. An unused one needs no query.
        # A list gives a document further values.
        self._extra_rows: NDArray[np.uint32] = np.zeros(0, np.uint32)
        self._extra_bins: _Bins = np.zeros(0, np.uint16)
        self._stale_rows = array("q")
        self._changes = 0

    @property
    def nbytes(self) -> int:
        arrays = self._bins.nbytes + self._extra_rows.nbytes + self._extra_bins.nbytes
        return arrays + self._split_bytes + self._stale_rows.itemsize * MAX_CHANGES

    def invalidate(self, rows: Collection[int]) -> None:
        if len(self._stale_rows) + len(rows) > MAX_CHANGES:
            self._clear()
        elif self._is_built:
            self._stale_rows.extend(rows)

    def refresh(self, db: Connection, size: int) -> bool:
        """Follow the writes since the last use, and return whether the column can be used."""
        if self._is_built:
            self._bins = grown(self._bins, size)
        if self._stale_rows:
            self._read_stale_rows(db)
        if not self._is_built and not self._is_too_large:
            self._build(db, size)
        return self._is_built

    def mark_range(self, mask: Mask, low: Key, high: Key) -> list[KeyRange]:
        """Mark the rows of the whole bins in a range, and return the ranges that remain."""
        first = bisect_left(self._splits, low)
        last = bisect_left(self._splits, high) - 1
        if first > last:
            return [(low, high)] if self._is_used[2 * first + 1] else []
        self._mark(mask, lambda bins: (bins >= 2 * first + 2) & (bins <= 2 * last + 2))
        edges = {
            2 * first + 1: (low, self._splits[first]),
            2 * last + 3: (keys.after(self._splits[last]), high),
        }
        return [edge for bin_, edge in edges.items() if self._is_used[bin_]]

    def mark_keys(self, mask: Mask, wanted: list[Key]) -> list[Key]:
        """Mark the rows of the keys that have bins of their own, and return the other keys."""
        bins_by_key = {key: self._bin_of(key) for key in wanted}
        own_bins = np.array([bin_ for bin_ in bins_by_key.values() if bin_ % 2 == 0], np.uint16)
        if len(own_bins):
            self._mark(mask, lambda bins: _is_in(bins, own_bins))
        return [key for key, bin_ in bins_by_key.items() if bin_ % 2 and self._is_used[bin_]]

    def _mark(self, mask: Mask, test: Callable[[_Bins], Mask]) -> None:
        mask |= test(self._bins[: len(mask)])
        with current_caller().memory.borrowing(_LOOKUP_BYTES_PER_EXTRA * len(self._extra_rows)):
            mask[self._extra_rows[np.flatnonzero(test(self._extra_bins))]] = True

    def _bin_of(self, key: Key) -> int:
        position = bisect_left(self._splits, key)
        is_split = position < len(self._splits) and self._splits[position] == key
        return 2 * position + (2 if is_split else 1)

    def _build(self, db: Connection, size: int) -> None:
        count, key_count = field_index.count(db, self._path, *self._range)
        self._is_too_large = count > _MAX_SPLITS * BIN_SIZE
        if self._is_too_large:
            return
        sections = (
            field_index.groups(db, self._path, *self._range)
            if key_count <= MAX_EXACT_KEYS
            else field_index.sections(db, self._path, *self._range, BIN_SIZE)
        )
        memory = _BUILD_BYTES_PER_VALUE * count + _BUILD_BYTES_PER_KEY * min(key_count, _MAX_SPLITS)
        with current_caller().memory.borrowing(memory + 2 * size), closing(sections):
            splits: list[Key] = []
            pages = [np.zeros(0, np.uint32)]
            page_bins = [0]
            for split, rows in sections:
                stop_if_abandoned()
                if split is not None and split not in splits[-1:]:
                    splits.append(split)
                field_index.check_rows(rows, size)
                pages.append(rows.astype(np.uint32))
                page_bins.append(2 * len(splits) + (1 if split is None else 0))
            bins = np.repeat(np.array(page_bins, np.uint16), [len(page) for page in pages])
            self._splits = splits
            self._split_bytes = sum(len(split) + 50 for split in splits)
            self._bins = np.zeros(size, np.uint16)
            self._is_used = np.zeros(2 * len(splits) + 2, np.bool_)
            self._add(np.concatenate(pages), bins)
        self._is_built = True

    def _read_stale_rows(self, db: Connection) -> None:
        stale_rows = np.unique(self._stale_rows)
        found = field_index.keys_of_rows(db, self._path, *self._range, stale_rows.tolist())
        with closing(found):
            values = [(row, self._bin_of(key)) for row, key in islice(found, MAX_CHANGES + 1)]
        self._changes += len(values)
        if self._changes > MAX_CHANGES:
            self._clear()
            return
        if self._bins[stale_rows].any():  # A document has extra values only if it has a first.
            self._bins[stale_rows] = 0
            is_stale = np.zeros(len(self._bins), np.bool_)
            is_stale[stale_rows] = True
            kept = ~is_stale[self._extra_rows]
            self._extra_rows = self._extra_rows[kept]
            self._extra_bins = self._extra_bins[kept]
        rows, bins = np.array(values, np.uint32).reshape(-1, 2).T
        self._add(rows, bins.astype(np.uint16))
        self._stale_rows = array("q")

    def _add(self, rows: NDArray[Any], bins: _Bins) -> None:
        """Add all the values of some documents."""
        self._is_used[bins] = True
        self._bins[rows] = bins  # Where a row repeats, any one of its bins is kept.
        is_extra = self._bins[rows] != bins
        if is_extra.any():
            self._extra_rows = np.concatenate([self._extra_rows, rows[is_extra]])
            self._extra_bins = np.concatenate([self._extra_bins, bins[is_extra]])


def _is_in(bins: _Bins, wanted: _Bins) -> Mask:
    if len(wanted) == 1:
        return np.asarray(bins == wanted[0])
    is_wanted = np.zeros(2**16, np.bool_)
    is_wanted[wanted] = True
    return is_wanted[bins]


_cache: LRUCache[Column, int] = LRUCache(CACHE_BYTES, getsizeof=lambda size: size)
_cache_lock = threading.Lock()


def keep(column: Column) -> None:
    """Keep a column alive, at the cost of those that have gone unused for longest."""
    size = column.nbytes
    with _cache_lock:
        _cache.pop(column, None)
        if size <= _cache.maxsize:
            _cache[column] = size
