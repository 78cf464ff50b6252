"""The packed layout: a batch's tokens lie end to end, and only attention sees where inputs end."""

from functools import cached_property

import numpy as np

from galvan_export.graph.builder import Graph


class Packing:
    """Moves rows between the packed matrix and a padded batch."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.ids = graph.input("input_ids", "tokens")
        self.lengths = graph.input("lengths", "inputs")
        zero = graph.constant(0)
        longest = graph.op("ReduceMax", self.lengths, keepdims=0)
        self._columns = graph.op("Range", zero, longest, graph.constant(1))  # [longest]
        lengths = graph.reshape(self.lengths, -1, 1)
        self.attention_mask = graph.op("Less", self._columns, lengths)  # [inputs, longest]
        self._starts = graph.op("CumSum", self.lengths, zero, exclusive=1)  # [inputs]

        # Padding repeats its own input's first token, so that no value crosses between inputs.
        offsets = graph.op("Where", self.attention_mask, self._columns, zero)
        starts = graph.reshape(self._starts, -1, 1)
        self._packed_indices = graph.op("Add", starts, offsets)  # [inputs, longest]
        flat_mask = graph.reshape(self.attention_mask, -1)
        self._padded_indices = graph.reshape(graph.op("NonZero", flat_mask), -1)  # [tokens]
        self.positions = graph.op("Mod", self._padded_indices, longest)  # [tokens]

    def pad(self, rows: str) -> str:
        return self._graph.op("Gather", rows, self._packed_indices)  # [inputs, longest, ...]

    def unpad(self, padded: str) -> str:
        flat = self._graph.op("Flatten", padded, axis=2)
        return self._graph.op("Gather", flat, self._padded_indices)  # [tokens, width]

    def first_tokens(self, rows: str) -> str:
        return self._graph.op("Gather", rows, self._starts)  # [inputs, width]

    def positions_after(self, padding_id: int) -> str:
        """Return RoBERTa's positions. A padding token that is written in the text takes none."""
        graph = self._graph
        padding = graph.constant(padding_id)
        is_counted = graph.op("Not", graph.op("Equal", self.ids, padding))
        is_counted = graph.cast(is_counted, np.int64)  # [tokens]
        counts = graph.op("CumSum", self.pad(is_counted), graph.constant(1))
        counts = graph.reshape(self.unpad(counts), -1)  # [tokens]
        return graph.op("Add", graph.op("Mul", counts, is_counted), padding)

    @cached_property
    def distances(self) -> str:
        """Each key's position minus each query's: [longest, longest]."""
        return self._graph.op("Sub", self._columns, self._graph.reshape(self._columns, -1, 1))
