"""Varied text, written for this project. One half calibrates int8, and the other checks bundles."""

from collections.abc import Sequence
from importlib.resources import files

from galvan_core.bundle.choices import TaskName
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_export.tasks import TASKS

Example = str | tuple[str, str]

_LINES = files("galvan_export.verify").joinpath("sample.txt").read_text("utf-8").splitlines()
_LONG_TEXT = " ".join(_LINES[-3::2] * 4)

CALIBRATION = tuple(_LINES[0::2])
CHECK = (*_LINES[1::2], "", _LONG_TEXT)


def examples(texts: Sequence[str], task: TaskName) -> list[Example]:
    """Return the texts as the task takes them. In every other pair, the two texts are related."""
    if not TASKS[task].takes_pairs:
        return list(texts)
    return [(texts[index - index % 2][:40], text) for index, text in enumerate(texts)]


def encode(tokenizer: Tokenizer, texts: Sequence[str], task: TaskName) -> list[Tokens]:
    inputs = []
    for example in examples(texts, task):
        if isinstance(example, str):
            inputs += tokenizer.encode([example])
        else:
            inputs += tokenizer.encode_pairs([example])
    return inputs


def encode_long(tokenizer: Tokenizer, length: int, task: TaskName) -> Tokens:
    """Return an input of `length` tokens or, below the model's limit, of a few more."""
    text = " ".join([_LONG_TEXT] * (length // max(tokenizer.count(_LONG_TEXT), 1) + 2))
    if TASKS[task].takes_pairs:
        return tokenizer.encode_pairs([(text[:40], text)], limit=length)[0]
    return tokenizer.encode([text], limit=length)[0]
