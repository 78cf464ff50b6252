"""A CPU pays for padding as it does for text, so batches are made, or run, by length."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers.trainer_pt_utils import LengthGroupedSampler

_MOST_TOKENS = 2048  # larger parts fall out of the cache
_WORTH_A_PART = 128  # tokens of padding that cost about what one more pass does


class ByLength(LengthGroupedSampler):
    """Batches of like lengths.

    Their order depends only on the seed and the epoch, so a resumed run meets the same one.
    """

    def __init__(self, lengths: list[int], batch_size: int, seed: int) -> None:
        super().__init__(batch_size, lengths=lengths, generator=torch.Generator())
        self._seed, self._epoch = seed, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[int]:
        sampler: Any = super()
        self.generator.manual_seed(self._seed + self._epoch)
        order = torch.tensor(list(sampler.__iter__()))
        *whole, last = torch.split(order, self.batch_size)
        # They come longest first, which would mislead the estimate of the time left.
        for place in torch.randperm(len(whole), generator=self.generator):
            yield from whole[place].tolist()
        yield from last.tolist()


def run_by_length(model: Any, output: str) -> None:
    """Have a sentence-transformers model run a batch in parts, each padded only to its longest.

    For losses that compare a batch's texts with each other, whose batches must stay random.
    """
    forward = model.forward

    def in_parts(features: dict[str, Any], **options: Any) -> Any:
        mask = features.get("attention_mask")
        if mask is None or mask.device.type != "cpu":
            return forward(features, **options)
        lengths, order = mask.sum(dim=1).sort(descending=True, stable=True)
        outputs = []
        for rows in order.split(_sizes(lengths.tolist())):
            used = mask[rows].any(dim=0)
            used[0] |= not used.any()
            part = {
                name: value[rows][:, used] if getattr(value, "shape", 0) == mask.shape else value
                for name, value in features.items()
            }
            outputs.append(forward(part, **options)[output])
        return {**features, output: torch.cat(outputs)[order.argsort()]}

    model.forward = in_parts


def _sizes(falling: list[int]) -> list[int]:
    sizes, longest = [0], falling[0]
    for index, length in enumerate(falling):
        saved = (longest - length) * (len(falling) - index)
        full = (sizes[-1] + 1) * longest > _MOST_TOKENS
        if sizes[-1] and (full or (length < 0.7 * longest and saved > _WORTH_A_PART)):
            sizes.append(0)
            longest = length
        sizes[-1] += 1
    return sizes
