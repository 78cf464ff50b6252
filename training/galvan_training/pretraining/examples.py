"""An endless, seeded order of examples, and their padding into batches."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from galvan_training.pretraining.corpus import Corpus, Sequence
from galvan_training.pretraining.objective import IGNORE, Batch, Example, Objective
from galvan_training.pretraining.preparation import packed
from galvan_training.pretraining.vocabulary import Ids


class Examples(Dataset[Example]):
    """Example n depends on the seed and n alone, which is what makes a resumed run exact."""

    def __init__(self, objective: Objective[Any], corpus: Corpus, seed: int) -> None:
        self._objective, self._corpus, self._seed = objective, corpus, seed
        room = objective.settings.length - objective.vocabulary.overhead(objective.segments)
        self.bounds = packed(corpus, room, joined=objective.joined)

    def __len__(self) -> int:
        return 2**50  # Trainer counts steps; epochs are ours

    def __getitem__(self, number: int) -> Example:
        epoch, place = divmod(number, len(self.bounds))
        index = int(_order(self._seed, epoch, len(self.bounds))[place])
        copies = self._objective.settings.static_copies
        random = np.random.default_rng([self._seed, epoch % copies if copies else epoch, index, 1])
        start, end = self.bounds[index].tolist()
        return self._objective.example(Sequence(self._corpus, start, end), random)

    def batches(self, count: int, size: int) -> Iterator[Batch]:
        """The first examples."""
        for first in range(0, count, size):
            yield self.collate([self[n] for n in range(first, min(first + size, count))])

    def collate(self, examples: list[Example]) -> Batch:
        filling = dict.fromkeys(self._objective.weights, IGNORE)
        filling["input_ids"] = self._objective.vocabulary.pad
        examples = [one | {"attention_mask": np.ones_like(one["input_ids"])} for one in examples]
        batch = {}
        for name, first in examples[0].items():
            shape = len(examples), max(len(one[name]) for one in examples)
            rows = np.full(shape, filling.get(name, 0), first.dtype)
            for row, one in zip(rows, examples, strict=True):
                row[: len(one[name])] = one[name]
            batch[name] = torch.from_numpy(rows)
        return batch


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> Ids:
    return np.random.default_rng([seed, epoch]).permutation(count)
