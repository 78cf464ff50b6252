"""Keeps the best document for each value of a field."""

from collections.abc import Sequence

from galvan.data.keys import Key
from galvan.engine.caller import current_caller
from galvan.search.filters import Combination, OneOf
from galvan.search.stores.protocols import Retriever
from galvan.search.stores.records import DocumentKey

_MEMORY_PER_VALUE = 400


class Groups:
    """The values that the hits so far have taken. No two hits share one.

    A document with a list takes all of its values, and one with no value competes with none.
    """

    def __init__(self, field: str, retriever: Retriever) -> None:
        self._field = field
        self._retriever = retriever
        self._taken: set[Key] = set()
        self.closed: set[DocumentKey] = set()
        """The documents seen so far that have a taken value, which `still_open` leaves out."""

    def admit(self, keys: Sequence[DocumentKey]) -> list[DocumentKey]:
        """Given the next documents in order, return those whose values are all still free."""
        values_by_key = self._retriever.values(self._field, keys)
        admitted = []
        for key in keys:
            values = values_by_key.get(key, [])
            if self._taken.isdisjoint(values):
                current_caller().memory.reserve(_MEMORY_PER_VALUE * len(values))
                self._taken.update(values)
                admitted.append(key)
        self.closed.update(values_by_key)
        return admitted

    def still_open(self, retriever: Retriever) -> Retriever:
        """Leave out the documents that can no longer be hits, so that no search wades through."""
        if not self._taken:
            return retriever
        is_taken = OneOf(self._field, frozenset(self._taken))
        return retriever.narrowed(Combination("not", (is_taken,)))
