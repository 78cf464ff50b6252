"""Answers broad filter conditions from memory, since SQLite lists the rows one by one."""

import operator
import threading
from collections.abc import Collection

import numpy as np
from cachetools import LRUCache

from galvan.data.fields import Kind, Value
from galvan.search.filters import Lookup, Mask
from galvan.search.store import Reader
from galvan.search.vectors import grown

_BROAD = 20_000  # a lookup that finds this many rows earns its field a column
_MOST_COLUMNS = 16
_MOST_STALE = 100_000
_NUMERIC = (Kind.BOOLEAN, Kind.NUMBER, Kind.DATE)
_ORDERS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class _Column:
    """One field's values of one kind, by document row. Texts are numbered as they are met."""

    def __init__(self, path: str, kind: Kind) -> None:
        self._path, self._kind = path, kind
        self._values, self._present = np.zeros(0), np.zeros(0, np.bool_)
        self._codes: dict[Value, int] = {}
        self.stale: set[int] | None = None
        """The rows that changed since it was read, or None if it must be read whole."""
        self.usable = True

    def refresh(self, reader: Reader, size: int) -> None:
        self._values, self._present = grown(self._values, size), grown(self._present, size)
        self._present[slice(None) if self.stale is None else list(self.stale)] = False
        for page in reader.field_values(self._path, self._kind, self.stale):
            rows, values = [row for row, _ in page], [value for _, value in page]
            if self._kind == Kind.TEXT:
                values = [self._codes.setdefault(text, len(self._codes)) for text in values]
            # A list gives a row several values, and a float cannot tell huge integers apart.
            single = len(set(rows)) == len(rows) and not self._present[rows].any()
            if not single or max(map(abs, values)) >= 2**53:
                self.usable = False
                return
            self._values[rows], self._present[rows] = values, True
        self.stale = set()

    def find(self, lookup: Lookup, size: int) -> Mask:
        values, mask = self._values[:size], self._present[:size].copy()
        for order, (_, bound) in lookup.bounds or ():
            mask &= _ORDERS[order](values, float(bound))
        if lookup.keys:
            is_text = self._kind == Kind.TEXT
            wanted = [self._codes.get(key, -1) if is_text else float(key) for _, key in lookup.keys]
            mask &= np.isin(values, wanted)
        return mask


class Columns:
    def __init__(self) -> None:
        self._columns: LRUCache[tuple[str, Kind], _Column] = LRUCache(_MOST_COLUMNS)
        self._lock = threading.Lock()

    def changed(self, rows: Collection[int]) -> None:
        with self._lock:
            for column in list(self._columns.values()):
                if column.stale is not None:
                    column.stale.update(rows)
                    if len(column.stale) > _MOST_STALE:
                        column.stale = None

    def find(self, lookup: Lookup, reader: Reader, size: int) -> Mask:
        """A mask over `size` document rows. It may hold rows that have been deleted."""
        kind = _column_kind(lookup)
        with self._lock:
            column = None if kind is None else self._columns.get((lookup.path, kind))
            if column and column.usable:
                column.refresh(reader, size)
            if column and column.usable:
                return column.find(lookup, size)
        rows, mask = reader.lookup(lookup), np.zeros(size, np.bool_)
        mask[rows] = True
        if kind is not None and column is None and len(rows) >= _BROAD:
            with self._lock:
                self._columns[lookup.path, kind] = _Column(lookup.path, kind)
        return mask


def _column_kind(lookup: Lookup) -> Kind | None:
    """The kind of column that can answer. Numbered texts have no order."""
    kinds = {kind for kind, _ in lookup.keys or [key for _, key in lookup.bounds or ()]}
    kind = kinds.pop() if len(kinds) == 1 else None
    return kind if kind in _NUMERIC or (kind == Kind.TEXT and lookup.keys) else None
