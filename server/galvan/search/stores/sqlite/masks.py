"""Evaluates a filter to a mask over document rows.

SQLite lists matching rows one by one, which is slow for a broad condition. A field that such a
condition has used is therefore also kept in memory, as a column.
"""

import operator
import threading
from collections.abc import Collection
from functools import reduce
from sqlite3 import Connection

import numpy as np
from cachetools import LRUCache

from galvan.data.fields import Value, ValueKind
from galvan.search.filters import Condition, Filter
from galvan.search.stores.sqlite import reads
from galvan.search.stores.sqlite.arrays import Mask, grown

BROAD_ROWS = 20_000  # A condition that matches this many rows gets its field a column.
_MAX_COLUMNS = 16
_MAX_STALE_ROWS = 100_000
_NUMERIC_KINDS = (ValueKind.BOOLEAN, ValueKind.NUMBER, ValueKind.DATE)
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class _FieldColumn:
    """One field's values of one kind, by document row. Texts are dictionary-encoded."""

    def __init__(self, path: str, kind: ValueKind) -> None:
        self._path = path
        self._kind = kind
        self._values = np.zeros(0)
        self._present = np.zeros(0, np.bool_)
        self._text_codes: dict[Value, int] = {}
        self._stale_rows: set[int] | None = None  # None means that every row must be read.
        self.usable = True

    def invalidate(self, rows: Collection[int]) -> None:
        if self._stale_rows is not None:
            self._stale_rows.update(rows)
            if len(self._stale_rows) > _MAX_STALE_ROWS:
                self._stale_rows = None

    def refresh(self, db: Connection, size: int) -> None:
        """Read the stale rows again. The column becomes unusable if it cannot hold them."""
        self._values = grown(self._values, size)
        self._present = grown(self._present, size)
        if self._stale_rows is None:
            self._present[:] = False
        else:
            self._present[list(self._stale_rows)] = False
        for page in reads.field_values(db, self._path, self._kind, self._stale_rows):
            rows = [row for row, _ in page]
            values = [value for _, value in page]
            if self._kind == ValueKind.TEXT:
                codes = self._text_codes
                values = [codes.setdefault(text, len(codes)) for text in values]
            # A list gives a row several values, and a float cannot tell huge integers apart.
            has_lists = len(set(rows)) < len(rows) or self._present[rows].any()
            if has_lists or max(map(abs, values)) >= 2**53:
                self.usable = False
                return
            self._values[rows] = values
            self._present[rows] = True
        self._stale_rows = set()

    def mask(self, condition: Condition, size: int) -> Mask:
        values = self._values[:size]
        mask = self._present[:size].copy()
        if condition.test == "range":
            for comparison, (_, bound) in condition.bounds:
                mask &= _COMPARISONS[comparison](values, float(bound))
        elif self._kind == ValueKind.TEXT:
            mask &= np.isin(values, [self._text_codes.get(text, -1) for _, text in condition.keys])
        else:
            mask &= np.isin(values, [float(number) for _, number in condition.keys])
        return mask


class FilterEvaluator:
    def __init__(self) -> None:
        self._columns: LRUCache[tuple[str, ValueKind], _FieldColumn] = LRUCache(_MAX_COLUMNS)
        self._lock = threading.Lock()

    def invalidate(self, rows: Collection[int]) -> None:
        """Record that these documents have new fields."""
        with self._lock:
            for column in list(self._columns.values()):
                column.invalidate(rows)

    def mask(self, db: Connection, filter_: Filter, size: int) -> Mask:
        """Return a mask over `size` document rows. It may include rows that have been deleted."""
        if isinstance(filter_, Condition):
            return self._condition_mask(db, filter_, size)
        if filter_.operator == "not":
            return ~self.mask(db, filter_.operands[0], size)
        combine = np.logical_and if filter_.operator == "and" else np.logical_or
        return reduce(combine, (self.mask(db, operand, size) for operand in filter_.operands))

    def _condition_mask(self, db: Connection, condition: Condition, size: int) -> Mask:
        kind = _column_kind(condition)
        with self._lock:
            column = None if kind is None else self._columns.get((condition.path, kind))
            if column and column.usable:
                column.refresh(db, size)
                if column.usable:
                    return column.mask(condition, size)
        rows = reads.matching_rows(db, condition)
        if kind is not None and column is None and len(rows) >= BROAD_ROWS:
            with self._lock:
                self._columns[condition.path, kind] = _FieldColumn(condition.path, kind)
        mask = np.zeros(size, np.bool_)
        mask[rows] = True
        return mask


def _column_kind(condition: Condition) -> ValueKind | None:
    """Return the kind of column that can answer a condition, if there is one."""
    kinds = condition.kinds
    if len(kinds) != 1:
        return None
    (kind,) = kinds
    # Text codes have no order, so they cannot answer a range.
    if kind in _NUMERIC_KINDS or (kind == ValueKind.TEXT and condition.test == "in"):
        return kind
    return None
