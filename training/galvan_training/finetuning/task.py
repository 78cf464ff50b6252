"""What every task is given, and what it must provide."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import orjson
from pydantic import Field, PositiveFloat, PositiveInt
from transformers import Trainer

from galvan.evaluation.marks import Marks
from galvan.evaluation.tables import Examples
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.files import replacing
from galvan_core.support.hashing import digest
from galvan_training.finetuning.start import Start
from galvan_training.loop import LoopSettings, Run, processes

log = logging.getLogger("galvan.training")

T = TypeVar("T")

_FEWEST_HELD = 4


class TuningSettings(LoopSettings):
    learning_rate: PositiveFloat = 1e-4
    epochs: PositiveFloat | None = None
    """Passes over the examples. With no budget at all, the task's usual number."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 0.8
    """Each layer's rate, as a share of the rate of the layer above it."""
    new_rate: PositiveFloat = 5
    """How many times the rate is given to weights that the start does not have."""
    keep_layers: PositiveInt | None = None
    max_length: Annotated[int, Field(ge=8)] | None = None
    """Tokens read of an example. The saved model reads this or the start's limit, if more."""
    attention_dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    """Any at all rules out the CPU's fused attention."""
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    most_held_out: PositiveInt = 1000


S = TypeVar("S", bound=TuningSettings)


@dataclass(frozen=True)
class Data(Examples):
    dev: Examples | None = None
    """Examples to hold out, in place of a share of the others."""


class Task(ABC, Generic[S]):
    """Making one reads, checks and splits the data. No model is loaded until `prepare`."""

    settings_class: ClassVar[type[TuningSettings]]
    usual_epochs: ClassVar[float]
    library: ClassVar[str] = "transformers"

    best: str
    """The measure that picks the checkpoint."""
    method: str
    """What the data was taken for, and so the loss."""
    caution: str | None = None
    training: Sequence[object]
    held: Sequence[object]
    size: int
    """How many examples an epoch has, once prepared."""

    def __init__(self, data: Data, settings: S) -> None:
        self.settings = settings
        self.read(data)

    @abstractmethod
    def read(self, data: Data) -> None: ...

    @abstractmethod
    def prepare(self, start: Start, run: Run) -> None: ...

    @abstractmethod
    def trainer(self, arguments: dict[str, Any]) -> Trainer: ...

    @abstractmethod
    def mark(self) -> Marks:
        """The model, as it is now, on the held-out examples."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def contents(self) -> object:
        """All that a resumed run must find unchanged."""
        return self.training, self.held


def read_and_split(
    read: Callable[[Examples], Sequence[T]],
    group: Callable[[T], object],
    data: Data,
    settings: TuningSettings,
) -> tuple[list[T], list[T]]:
    """Examples to train on; and those of the dev file, or else a share of the same."""
    examples = read(data)
    if not data.dev:
        return hold_out(examples, group, data, settings)
    held, trained = read(data.dev), set(map(group, examples))
    if shared := sum(group(example) in trained for example in held):
        counts = f"{shared:,} of the {len(held):,} examples of --dev"
        log.warning(
            "Warning: %s have a text that is trained on, which flatters their score.", counts
        )
    return list(examples), list(held)


def hold_out(
    examples: Sequence[T], group: Callable[[T], object], data: Data, settings: TuningSettings
) -> tuple[list[T], list[T]]:
    """Examples to train on, and to hold out. No group is on both sides, whatever the seed."""
    groups: dict[str, list[int]] = {}
    for index, example in enumerate(examples):
        groups.setdefault(digest(group(example)), []).append(index)
    if len(groups) < 3:
        raise InvalidInputError(
            f"{data.path} has too few different examples to hold some out. Add more, or give --dev."
        )
    wanted = min(max(settings.held_out * len(examples), _FEWEST_HELD), settings.most_held_out)
    held: set[int] = set()
    for name in sorted(groups)[: len(groups) // 2]:
        if len(held) < wanted:
            held.update(groups[name])
    training = [example for index, example in enumerate(examples) if index not in held]
    return training, [examples[index] for index in sorted(held)]


def once(run: Run, name: str, compute: Callable[[], T]) -> T:
    """Slow work that the first process does, and that a resumed run does not repeat."""
    path = run.work / f"{name}.json"
    if run.main and not path.exists():
        with replacing(path) as draft:
            draft.write_bytes(orjson.dumps(compute()))
    processes.wait()
    found: T = orjson.loads(path.read_bytes())
    return found
