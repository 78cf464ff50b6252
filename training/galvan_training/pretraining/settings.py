"""The settings that every objective has, and the sizes that give them defaults."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from galvan_training.loop import LoopSettings
from galvan_training.pretraining.text import Boundary

Size = Literal["tiny", "small", "base", "large"]
Rate = Annotated[float, Field(gt=0, lt=1)]
Recipes = dict[str, dict[str, Any]]
"""Defaults by size. Those under "all" hold for every size."""


class PretrainSettings(LoopSettings):
    tokenizer: str = "wordpiece"
    """A kind to train, or a model to take one from."""
    vocabulary: Annotated[int, Field(ge=400, le=1_000_000)] = 30_522
    documents: Boundary = "blank-line"
    length: Annotated[int, Field(ge=16, le=32_768)]
    """Tokens in a training sequence."""
    positions: Annotated[int, Field(ge=16, le=32_768)] = 512
    """The longest input that the finished model takes."""
    layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    feed_forward: PositiveInt | None = None
    """Four times the width, unless given."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    init_scale: PositiveFloat = 0.02
    head_start: bool = False
    """Attention begins on neighbouring tokens, and predictions at the words' frequencies."""
    static_copies: NonNegativeInt = 0
    """How many differently corrupted copies of a sequence take turns. With 0, each visit is new."""
    held_out_tokens: PositiveInt = 50_000
    measures: PositiveInt = 100

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.length > self.positions:
            raise ValueError(f"A length of {self.length} needs at least as many positions")
        return self

    @property
    def inner_width(self) -> int:
        return self.feed_forward or 4 * self.width


def schedule(batch: int, steps: int, warmup: int, rate: float) -> dict[str, Any]:
    """A published schedule, its batch taken 32 examples at a time."""
    sizes = {"batch_size": 32, "accumulate": batch // 32}
    return sizes | {"steps": steps, "warmup": warmup / steps, "learning_rate": rate}


SIZES: Recipes = {
    "tiny": {"layers": 2, "width": 128, "heads": 4, "length": 128, "positions": 128}
    | {"vocabulary": 4096, "dropout": 0, "init_scale": 0.07, "head_start": True}
    | {"batch_size": 16, "steps": 4000, "learning_rate": 1.5e-3, "beta2": 0.98}
    | {"warmup": 0.03, "decay": 0.4, "measures": 10},
    "small": {"layers": 12, "width": 256, "heads": 4, "length": 128}
    | schedule(128, 1_000_000, 10_000, 5e-4),
    "base": {"layers": 12, "width": 768, "heads": 12, "length": 512}
    | schedule(256, 1_000_000, 10_000, 1e-4),
    "large": {"layers": 24, "width": 1024, "heads": 16, "length": 512}
    | schedule(256, 1_000_000, 10_000, 1e-4),
}
