"""The packed layout: a batch's tokens lie end to end, and only attention sees where inputs end."""

from functools import cached_property

import numpy as np

from galvan_export.graph.builder import Graph


class Packing:
    """Moves rows between the packed matrix and a grid that has one padded line an input."""

    def __init__(self, graph: Graph) -> None:
        self._graph = g = graph
        self.ids = g.input("input_ids", "tokens")
        self.lengths = g.input("lengths", "inputs")
        zero = g.constant(0)
        longest = g.op("ReduceMax", self.lengths, keepdims=0)
        self.columns = g.op("Range", zero, longest, g.constant(1))  # [longest]
        self.real = g.op("Less", self.columns, g.reshape(self.lengths, -1, 1))  # [inputs, longest]
        self.starts = g.op("CumSum", self.lengths, zero, exclusive=1)  # [inputs]
        # Padding repeats its own input's first token, so that no value crosses between inputs.
        steps = g.op("Where", self.real, self.columns, zero)
        self._rows = g.op("Add", g.reshape(self.starts, -1, 1), steps)  # [inputs, longest]
        self._cells = g.reshape(g.op("NonZero", g.reshape(self.real, -1)), -1)  # [tokens]
        self.positions = g.op("Mod", self._cells, longest)  # [tokens]

    def to_grid(self, rows: str) -> str:
        return self._graph.op("Gather", rows, self._rows)  # [inputs, longest, ...]

    def from_grid(self, grid: str) -> str:
        g = self._graph
        return g.op("Gather", g.op("Flatten", grid, axis=2), self._cells)  # [tokens, width]

    def firsts(self, rows: str) -> str:
        return self._graph.op("Gather", rows, self.starts)  # [inputs, width]

    def positions_after(self, padding_id: int) -> str:
        """RoBERTa's positions. A padding token written in the text takes none."""
        g, padding = self._graph, self._graph.constant(padding_id)
        counted = g.cast(g.op("Not", g.op("Equal", self.ids, padding)), np.int64)  # [tokens]
        ranks = g.reshape(self.from_grid(g.op("CumSum", self.to_grid(counted), g.constant(1))), -1)
        return g.op("Add", g.op("Mul", ranks, counted), padding)

    @cached_property
    def distances(self) -> str:
        """Each key's position less each query's: [longest, longest]."""
        return self._graph.op("Sub", self.columns, self._graph.reshape(self.columns, -1, 1))
