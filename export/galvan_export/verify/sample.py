"""Varied text, written for this project: one half calibrates int8, and the other checks bundles."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from galvan_core.bundle.choices import TaskName
from galvan_core.bundle.tokenizer import Tokenizer, Tokens

Example = str | tuple[str, str]

_LINES = files("galvan_export.verify").joinpath("sample.txt").read_text("utf-8").splitlines()
CALIBRATION = tuple(_LINES[0::2])
CHECK = (*_LINES[1::2], "", " ".join(_LINES[-3::2] * 4))


def examples(texts: Sequence[str], task: TaskName) -> list[Example]:
    """The texts as the task takes them. A pair is related in every other example."""
    if task not in ("rerank", "answer"):
        return list(texts)
    return [(texts[i - i % 2][:40], text) for i, text in enumerate(texts)]


def encode(tokenizer: Tokenizer, examples: Sequence[Example]) -> list[Tokens]:
    return [
        tokenizer.encode([one])[0] if isinstance(one, str) else tokenizer.encode_pairs([one])[0]
        for one in examples
    ]


def batches(inputs: Sequence[Tokens], size: int = 4) -> Iterator[Sequence[Tokens]]:
    return (inputs[start : start + size] for start in range(0, len(inputs), size))
