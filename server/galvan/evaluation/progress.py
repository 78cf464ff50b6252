"""Progress bars, which show only on a terminal and vanish when the work is done."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

from galvan_core.support.batching import batched

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

_BATCH_SIZE = 256


def with_progress(items: Sequence[InputT], description: str) -> Iterable[InputT]:
    return tqdm(items, desc=description, disable=None, leave=False)


def predict_with_progress(
    predict: Callable[[list[InputT]], Iterable[OutputT]], inputs: Sequence[InputT]
) -> list[OutputT]:
    """Return one output for each input. `predict` is given a batch of inputs at a time."""
    outputs: list[OutputT] = []
    for batch in with_progress(list(batched(inputs, _BATCH_SIZE)), "Evaluating"):
        outputs += predict(batch)
    return outputs
