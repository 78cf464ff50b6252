"""What the engine and export's checks need from a runtime."""

from collections.abc import Sequence
from typing import Protocol

from galvan_core.bundle.choices import Precision
from galvan_core.bundle.manifest import Bundle, GraphName
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.support.arrays import Floats


class Session(Protocol):
    """One of a bundle's graphs, loaded. Any number of threads may run it at once."""

    @property
    def runtime(self) -> str:
        """The name of the runtime that computes it."""

    @property
    def instruction_set(self) -> str | None:
        """The instruction set that it uses, if the runtime tells."""

    def run(self, inputs: Sequence[Tokens], output: str, *, lone: bool = False) -> list[Floats]:
        """Return a vector for each input or, for an output that is not pooled, a matrix.

        A batch is computed on the calling thread. A `lone` batch found the machine idle, so the
        runtime may use more threads for it. No input's result depends on the other inputs.
        """

    def close(self) -> None:
        """Release the model's memory. Runs that have started still finish."""


class Runtime(Protocol):
    @property
    def device(self) -> str:
        """Where models run: "cpu" or "cuda:N"."""

    @property
    def precisions(self) -> tuple[Precision, ...]:
        """The precisions that it runs, with the default first."""

    @property
    def workers(self) -> int:
        """How many batches should run at once."""

    @property
    def batch_tokens(self) -> int:
        """How many tokens a batch should hold."""

    def load(self, bundle: Bundle, graph: GraphName) -> Session:
        """Load a graph, or raise a `ModelError` if the bundle is damaged."""
