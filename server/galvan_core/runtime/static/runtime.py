"""Looks up a static bundle's table, with a native kernel or else with NumPy."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from galvan_core.bundle.choices import Precision
from galvan_core.bundle.manifest import Bundle, GraphName
from galvan_core.bundle.static_tokenizer import PackedTokens
from galvan_core.bundle.table import Table
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.runtime.native.library import ffi, library
from galvan_core.runtime.native.memory import aligned_bytes
from galvan_core.support.arrays import Floats
from galvan_core.support.cores import usable_cores
from galvan_core.support.errors import InferenceError, ModelError, UnavailableError

_MAX_THREADS = 8
_MIN_TOKENS_FOR_THREADS = 4096  # Waking a thread takes as long as looking up hundreds of tokens.


class StaticRuntime:
    device = "cpu"
    precisions: tuple[Precision, ...] = ("float32", "int8")
    batch_tokens = 65_536

    def __init__(self, *, workers: int | None = None, use_kernel: bool = True) -> None:
        self.workers = workers or usable_cores()
        self._library = None
        if use_kernel:
            with suppress(ModelError):  # Choosing the engine's own runtime has given the reason.
                self._library = library()

    def load(self, bundle: Bundle, graph: GraphName) -> "StaticSession":
        if bundle.manifest.method != "static" or graph != "task":
            raise ModelError(f"The {graph} graph of {bundle.manifest.source} is not a table.")
        threads = min(self.workers, usable_cores(), _MAX_THREADS)
        return StaticSession(_aligned(Table.read(bundle.path)), self._library, threads)


def _aligned(table: Table) -> Table:
    """A lookup mostly waits for memory, so rows start on cache lines, in NumPy's huge pages."""
    memory = aligned_bytes(table.values.nbytes)
    values: Any = memory.view(table.values.dtype).reshape(table.values.shape)
    values[:] = table.values
    return replace(table, values=values)


class StaticSession:
    runtime = "static"
    instruction_set = None

    def __init__(self, table: Table, kernels: Any, threads: int) -> None:
        self._table: Table | None = table
        self._kernels = kernels
        self._team = ffi.NULL
        if kernels and threads > 1:
            self._team = ffi.gc(kernels.galvan_team_start(threads), kernels.galvan_team_stop)

    def run(self, inputs: Sequence[Tokens], output: str, *, lone: bool = False) -> list[Floats]:
        vectors = np.empty((len(inputs), self._open_table().values.shape[1]), np.float32)
        self.look_up(PackedTokens.of(inputs), vectors, lone=lone)
        return list(vectors)

    def look_up(
        self, inputs: PackedTokens, vectors: Floats, *, normalize: bool = False, lone: bool = False
    ) -> None:
        """Fill each row of `vectors` with the mean of one input's token vectors."""
        table = self._open_table()  # This keeps the table alive if the session is closed meanwhile.
        ids = inputs.ids
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(table.rows):
            raise InferenceError("A token id is outside the model's table of embeddings.")
        width = table.values.shape[1]
        assert vectors.shape == (len(inputs), width)
        if self._kernels is None:
            _look_up_with_numpy(table, inputs, vectors, normalize)
            return
        table_struct = ffi.new("StaticTable *")
        table_struct.width = width
        table_struct.is_int8 = table.values.dtype == np.int8
        table_struct.values = ffi.from_buffer(table.values)
        table_struct.rows = ffi.from_buffer("int32_t[]", table.rows)
        table_struct.weights = ffi.from_buffer("float[]", table.weights)
        lookup = ffi.new("Lookup *")
        lookup.table = table_struct
        lookup.ids = ffi.from_buffer("int32_t[]", ids)
        lookup.count = len(inputs)
        lookup.starts = ffi.from_buffer("int64_t[]", inputs.starts)
        lookup.ends = ffi.from_buffer("int64_t[]", inputs.ends)
        lookup.normalize = normalize
        lookup.output = ffi.from_buffer("float[]", vectors)
        uses_threads = lone and len(ids) >= _MIN_TOKENS_FOR_THREADS
        self._kernels.galvan_look_up(lookup, self._team if uses_threads else ffi.NULL)

    def close(self) -> None:
        self._table = None

    def _open_table(self) -> Table:
        table = self._table
        if table is None:
            raise UnavailableError("The model is closed.")
        return table


def _look_up_with_numpy(
    table: Table, inputs: PackedTokens, vectors: Floats, normalize: bool
) -> None:
    for vector, start, end in zip(vectors, inputs.starts, inputs.ends, strict=True):
        vector[:] = table.mean(inputs.ids[start:end])
    if normalize:
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
