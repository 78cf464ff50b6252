"""Divides examples into those to train on and those to hold out.

A stored run resumes only if its examples are divided and ordered as they were when it began.
"""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from galvan_core.support.errors import InvalidInputError
from galvan_core.support.hashing import digest
from galvan_training.finetuning.settings import TuningSettings

log = logging.getLogger("galvan.training")

ExampleT = TypeVar("ExampleT")

MIN_GROUPS = 3
_MIN_HELD_OUT = 4


def split_examples(
    examples: list[ExampleT],
    dev_examples: list[ExampleT] | None,
    group: Callable[[ExampleT], str],
    path: Path,
    settings: TuningSettings,
) -> tuple[list[ExampleT], list[ExampleT]]:
    """Hold out the dev file's examples or, if there is no dev file, a fraction of `examples`."""
    if dev_examples is None:
        return hold_out(examples, group, path, settings)
    training_groups = {group(example) for example in examples}
    overlap = sum(group(example) in training_groups for example in dev_examples)
    if overlap:
        log.warning(
            "Warning: %s of the %s examples of --dev have a text that is trained on, which "
            "inflates the held-out score.",
            f"{overlap:,}",
            f"{len(dev_examples):,}",
        )
    return examples, dev_examples


def hold_out(
    examples: Sequence[ExampleT],
    group: Callable[[ExampleT], str],
    path: Path,
    settings: TuningSettings,
) -> tuple[list[ExampleT], list[ExampleT]]:
    """Hold out whole groups. They are chosen by their hashes, so the seed has no effect."""
    groups: dict[str, list[int]] = {}
    for index, example in enumerate(examples):
        groups.setdefault(digest(group(example)), []).append(index)
    if len(groups) < MIN_GROUPS:
        raise InvalidInputError(
            f"{path} has too few different examples to hold some out. Add more, or give --dev."
        )
    target = max(settings.held_out * len(examples), _MIN_HELD_OUT)
    target = min(target, settings.most_held_out)
    held_out: set[int] = set()
    for group_hash in sorted(groups)[: len(groups) // 2]:
        if len(held_out) >= target:
            break
        held_out.update(groups[group_hash])
    training = [example for index, example in enumerate(examples) if index not in held_out]
    return training, [examples[index] for index in sorted(held_out)]
