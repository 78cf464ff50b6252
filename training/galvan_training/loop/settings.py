"""What every run can be told, whatever it trains."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from galvan_training.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]

FREE = frozenset({"device", "threads", "workers", "save_minutes", "finish"})
"""These may change when a run is resumed."""


class LoopSettings(Settings):
    steps: Annotated[int, Field(gt=0, le=10**9)] | None = None
    minutes: PositiveFloat | None = None
    """With `steps` too, whichever is spent first ends the run."""
    finish: bool = False
    """End a stopped run with the weights of its last checkpoint."""
    batch_size: PositiveInt = 32
    """Examples that one process takes at a time."""
    accumulate: PositiveInt = 1
    learning_rate: PositiveFloat = 2e-5
    warmup: Share = 0.1
    """The share of the run over which the rate rises."""
    decay: Share = 1.0
    """The share of what follows the warm-up over which the rate falls to zero."""
    weight_decay: NonNegativeFloat = 0.01
    beta1: Beta = 0.9
    beta2: Beta = 0.999
    epsilon: PositiveFloat = 1e-6
    clip: NonNegativeFloat = 1.0
    """The largest gradient norm, or 0 for no limit."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    measures: PositiveInt = 4
    """How many times after the start the model is measured, and a checkpoint is saved."""
    save_minutes: NonNegativeFloat = 5
    """The longest time between checkpoints."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    threads: PositiveInt | None = None
    workers: NonNegativeInt = 0
    """Processes that make batches beside the one that trains."""
