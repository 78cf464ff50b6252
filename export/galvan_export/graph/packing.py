"""The packed layout: a batch's tokens lie end to end, and only attention sees where inputs end."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galvan_export.graph.builder import Graph

MAX_BLOCK = 512
"""Attention takes at most this many of an input's queries at a time."""


@dataclass(frozen=True)
class Blocks:
    """The equal parts into which a padded batch's columns are divided. Both are scalar tensors."""

    count: str
    size: str


class Packing:
    """Moves rows between the packed matrix and a padded batch."""

    def __init__(self, graph: Graph, max_length: int, multiple: int = 1) -> None:
        """The padded length, and each block's, is a multiple of `multiple`."""
        self._graph = graph
        self.multiple = multiple
        self.max_overhang = math.ceil(max_length / MAX_BLOCK) * multiple - 1
        """By how much the padded length can exceed the longest input's."""
        self.ids = graph.input("input_ids", "tokens")
        self.lengths = graph.input("lengths", "inputs")
        zero = graph.constant(0)
        longest = graph.op("ReduceMax", self.lengths, keepdims=0)
        self.blocks: Blocks | None = None
        if max_length > MAX_BLOCK:
            count = self._divide_up(longest, graph.constant(MAX_BLOCK))
            self.blocks = Blocks(count, self._round_up(self._divide_up(longest, count)))
            self.longest = graph.op("Mul", count, self.blocks.size)
        else:
            self.longest = self._round_up(longest)
        self.columns = graph.op("Range", zero, self.longest, graph.constant(1))  # [longest]
        lengths = graph.reshape(self.lengths, -1, 1)
        self.attention_mask = graph.op("Less", self.columns, lengths)  # [inputs, longest]
        self._starts = graph.op("CumSum", self.lengths, zero, exclusive=1)  # [inputs]

        # Padding repeats its own input's first token, so that no value crosses between inputs.
        offsets = graph.op("Where", self.attention_mask, self.columns, zero)
        starts = graph.reshape(self._starts, -1, 1)
        self._packed_indices = graph.op("Add", starts, offsets)  # [inputs, longest]
        flat_mask = graph.reshape(self.attention_mask, -1)
        self._padded_indices = graph.reshape(graph.op("NonZero", flat_mask), -1)  # [tokens]
        self.positions = graph.op("Mod", self._padded_indices, self.longest)  # [tokens]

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
    def padded_positions(self) -> str:
        return self.pad(self.positions)

    def neighbourhoods(self, rows: str, radius: int, zero: str) -> str:
        """Give each token its neighbours' rows and its own, in order. Past an end they are zero."""
        graph = self._graph
        mask = graph.reshape(self.attention_mask, 0, 0, 1)
        padded = graph.op("Where", mask, self.pad(rows), zero)
        padded = graph.op("Pad", padded, graph.constant([0, radius, 0, 0, radius, 0]))
        parts = []
        for offset in range(2 * radius + 1):
            start = graph.constant(offset)
            parts.append(graph.slice(padded, start, graph.op("Add", start, self.longest)))
        return self.unpad(graph.op("Concat", *parts, axis=2))

    def mask_without(self, padding_id: int) -> str:
        """Return a mask without the padding tokens that are written in a text, unless first."""
        graph = self._graph
        is_padding = graph.op("Equal", self.pad(self.ids), graph.constant(padding_id))
        is_first = graph.op("Equal", self.columns, graph.constant(0))
        is_kept = graph.op("Or", graph.op("Not", is_padding), is_first)
        return graph.op("And", self.attention_mask, is_kept)

    def _divide_up(self, count: str, size: str) -> str:
        graph = self._graph
        one = graph.constant(1)
        return graph.op("Add", graph.op("Div", graph.op("Sub", count, one), size), one)

    def _round_up(self, count: str) -> str:
        if self.multiple == 1:
            return count
        multiple = self._graph.constant(self.multiple)
        return self._graph.op("Mul", self._divide_up(count, multiple), multiple)
