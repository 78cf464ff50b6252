"""Evaluates a filter to a mask over document rows.

SQLite lists matching rows one by one, which is slow for a broad condition. Its answer is therefore
kept. If another condition follows on the same field, the whole field is kept, as a column.
"""

import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from sqlite3 import Connection
from weakref import WeakValueDictionary

import numpy as np

from galvan.data import fields, keys
from galvan.data.keys import Key
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search import filters
from galvan.search.filters import Bound, Combination, Condition, Filter, KeyRange, OneOf, Within
from galvan.search.stores.sqlite import answers, field_index, filter_cache
from galvan.search.stores.sqlite.answers import Answer
from galvan.search.stores.sqlite.arrays import Mask, Rows
from galvan.search.stores.sqlite.columns import Column
from galvan_core.support.errors import OverloadedError, TooLargeError

BROAD_ROWS = 20_000  # A condition that matches this many rows gets its field a column.
MAX_SECONDS = 10  # Of processor time. Writers wait for a search, so a filter may not run for long.
_WORKING_MASKS = 6  # One condition needs this many, and each combination above it needs one.
_PAGE_BYTES_PER_ROW = 24


class FilterEvaluator:
    """One collection's answers and columns. The process's cache decides which stay alive."""

    def __init__(self) -> None:
        self._columns: WeakValueDictionary[tuple[int, Key], Column] = WeakValueDictionary()
        self._answers: WeakValueDictionary[Condition, Answer] = WeakValueDictionary()
        self._lock = threading.Lock()

    def invalidate(self, rows: Collection[int]) -> None:
        """Record that these documents have new fields."""
        with self._lock:
            live: list[Answer | Column] = [*self._answers.values(), *self._columns.values()]
        for kept in live:
            with kept.lock:
                kept.invalidate(rows)

    def mask(self, db: Connection, filter_: Filter, size: int) -> Mask:
        """Return a mask over `size` document rows. It may include rows that have been deleted."""
        memory = current_caller().memory
        memory.reserve(size)
        page_bytes = _PAGE_BYTES_PER_ROW * min(size, field_index.PAGE_ROWS)
        with memory.borrowing((_WORKING_MASKS + _depth(filter_)) * size + page_bytes):
            return _Evaluation(self, db, size).run(filter_)

    def range_mask(self, db: Connection, path: int, ranges: Iterable[KeyRange], size: int) -> Mask:
        """Return the rows with a stored key in any of the ranges. The caller claims the memory."""
        return _Evaluation(self, db, size).run_ranges(path, ranges)

    def add_answer(self, condition: Condition, mask: Mask) -> None:
        answer = Answer(condition, mask)
        with self._lock:
            self._answers[condition] = answer
        filter_cache.keep(answer)

    def answer(self, db: Connection, condition: Condition, size: int) -> Mask | None:
        with self._lock:
            answer = self._answers.get(condition)
        if answer is None:
            return None
        with answer.lock:
            mask = answer.mask(db, size)
        if mask is None:
            filter_cache.drop(answer)
        else:
            filter_cache.keep(answer)
        return mask

    def add_column(self, path: int, kind: Key) -> None:
        """The column is built when it is next wanted, so a filter that is used once is cheap."""
        with self._lock:
            column = self._columns.setdefault((path, kind), Column(path, kind))
        filter_cache.keep(column)

    @contextmanager
    def column(
        self, db: Connection, path: int, kind: Key, size: int, *, to_count: bool = False
    ) -> Iterator[Column | None]:
        """Yield a column that is up to date, if the field has one."""
        with self._lock:
            column = self._columns.get((path, kind))
        if column is None:
            yield None
            return
        with column.lock:
            try:
                is_usable = column.refresh(db, size, to_count=to_count)
            except (OverloadedError, TooLargeError):
                is_usable = False  # There is no memory to build it now, and SQLite needs none.
            filter_cache.keep(column)
            yield column if is_usable else None


class _Evaluation:
    def __init__(self, evaluator: FilterEvaluator, db: Connection, size: int) -> None:
        self._evaluator = evaluator
        self._db = db
        self._size = size
        self._deadline = time.thread_time() + MAX_SECONDS
        self._undecided = self._empty_mask()
        """The documents whose fields are not enough to decide some condition."""
        self._rows_read = 0
        self._broad_fields: set[tuple[int, Key]] = set()

    def run(self, filter_: Filter) -> Mask:
        mask = self._mask(filter_)
        self._add_columns()
        with current_caller().memory.borrowing(8 * int(np.count_nonzero(self._undecided))):
            for row in map(int, np.flatnonzero(self._undecided)):
                self._check_time()
                with field_index.document(self._db, row) as document:
                    mask[row] = document is not None and filters.matches(filter_, document)
        return mask

    def run_ranges(self, path: int, ranges: Iterable[KeyRange]) -> Mask:
        mask = self._empty_mask()
        for low, high in ranges:
            self._mark_range(mask, path, low, high)
        self._add_columns()
        return mask

    def _add_columns(self) -> None:
        """This comes last, so that a filter never builds a column for its own second half."""
        for path, kind in self._broad_fields:
            self._evaluator.add_column(path, kind)

    def _mask(self, filter_: Filter) -> Mask:
        self._check_time()
        if isinstance(filter_, Combination):
            return self._combination_mask(filter_)
        mask = self._evaluator.answer(self._db, filter_, self._size)
        if mask is None:
            rows_read_before = self._rows_read
            mask = self._condition_mask(filter_)
            if self._rows_read - rows_read_before >= BROAD_ROWS and answers.can_be_kept(filter_):
                self._evaluator.add_answer(filter_, mask)
        return mask

    def _condition_mask(self, condition: Condition) -> Mask:
        for parent, low, high in fields.missing_position_markers(condition.path):
            self._mark_range(self._undecided, fields.path_id(parent), low, high)
        if isinstance(condition, OneOf):
            return self._one_of_mask(condition)
        return self._within_mask(condition)

    def _combination_mask(self, combination: Combination) -> Mask:
        first, *others = combination.operands
        mask = self._mask(first)
        if combination.operator == "not":
            return ~mask
        combine = np.logical_and if combination.operator == "and" else np.logical_or
        for operand in others:
            combine(mask, self._mask(operand), out=mask)
        return mask

    def _one_of_mask(self, condition: OneOf) -> Mask:
        path = fields.path_id(condition.path)
        mask = self._empty_mask()
        for kind, group in groupby(sorted(condition.keys), lambda key: key[:1]):
            wanted = list(group)
            with self._evaluator.column(self._db, path, kind, self._size) as column:
                if column:
                    wanted = column.mark_keys(mask, wanted)
            if self._mark(mask, field_index.rows_with_keys(self._db, path, wanted)) >= BROAD_ROWS:
                self._broad_fields.add((path, kind))
        return mask

    def _within_mask(self, condition: Within) -> Mask:
        path = fields.path_id(condition.path)
        bounds = condition.bounds
        # In a list, each bound may be met by a different element.
        if len(bounds) > 1 and not field_index.has_key(self._db, path, fields.SEVERAL_VALUES):
            bounds = (_intersection(bounds),)
        mask = self._bound_mask(path, bounds[0])
        for bound in bounds[1:]:
            mask &= self._bound_mask(path, bound)
        return mask

    def _bound_mask(self, path: int, bound: Bound) -> Mask:
        mask = self._empty_mask()
        for low, high in bound:
            for edge in (low, high):
                if len(edge) > keys.MAX_WHOLE_KEY:
                    # Long texts that begin as the edge does are stored in order of their hashes.
                    start = edge[: keys.MAX_WHOLE_KEY]
                    beyond = start + b"\xff" * (keys.HASH_BYTES + 1)
                    self._mark_range(self._undecided, path, keys.after(start), beyond)
            # For every other key, the rest of a long edge makes no difference.
            length = keys.MAX_WHOLE_KEY + 1
            self._mark_range(mask, path, low[:length], high[:length])
        return mask

    def _mark_range(self, mask: Mask, path: int, low: Key, high: Key) -> None:
        kind = low[:1]
        with self._evaluator.column(self._db, path, kind, self._size) as column:
            ranges = column.mark_range(mask, low, high) if column else [(low, high)]
        for range_ in ranges:
            if self._mark(mask, field_index.rows_in_range(self._db, path, *range_)) >= BROAD_ROWS:
                self._broad_fields.add((path, kind))

    def _mark(self, mask: Mask, pages: Iterable[Rows]) -> int:
        """Mark the rows of each page, and count them."""
        count = 0
        for rows in pages:
            self._check_time()
            field_index.check_rows(rows, self._size)
            mask[rows] = True
            count += len(rows)
        self._rows_read += count
        return count

    def _empty_mask(self) -> Mask:
        return np.zeros(self._size, np.bool_)

    def _check_time(self) -> None:
        stop_if_abandoned()
        if time.thread_time() > self._deadline:
            raise TooLargeError(
                f"A filter may compute for {MAX_SECONDS} seconds. Use fewer conditions, and avoid "
                "late positions in lists and very long texts as bounds or prefixes."
            )


def _intersection(bounds: Iterable[Bound]) -> Bound:
    return tuple(
        (max(low for low, _ in ranges), min(high for _, high in ranges))
        for ranges in zip(*bounds, strict=True)
    )


def _depth(filter_: Filter) -> int:
    return 1 + max(map(_depth, filter_.operands)) if isinstance(filter_, Combination) else 0
