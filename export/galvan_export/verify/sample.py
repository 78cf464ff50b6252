"""Varied text, written for this project. One half calibrates int8, and the other checks bundles."""

from collections.abc import Sequence
from importlib.resources import files

from galvan_core.bundle.choices import TaskName
from galvan_core.bundle.manifest import Usage
from galvan_core.bundle.multi_vector import MultiVectorTokens
from galvan_core.bundle.templates import encode_pairs
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_export.tasks import TASKS

Example = str | tuple[str, str]

_LINES = files("galvan_export.verify").joinpath("sample.txt").read_text("utf-8").splitlines()
_LONG_TEXT = " ".join(_LINES[-3::2] * 4)

CALIBRATION = tuple(_LINES[0::2])
CHECK = (*_LINES[1::2], "", _LONG_TEXT)


def examples(texts: Sequence[str], usage: Usage) -> list[Example]:
    """Return the texts as the task takes them. In every other pair, the two texts are related."""
    if not TASKS[usage.task].takes_pairs:
        return list(texts)
    # In a template, sentence-transformers would keep all of a long query and lose the document.
    length = min(40, usage.max_length // 16) if usage.template else 40
    return [(texts[index - index % 2][:length], text) for index, text in enumerate(texts)]


def encode(tokenizer: Tokenizer, texts: Sequence[str], task: TaskName) -> list[Tokens]:
    inputs = []
    for index, example in enumerate(examples(texts, tokenizer.bundle.manifest)):
        if isinstance(example, str) and task == "multi":
            inputs += _encode_side(tokenizer, example, side_of(index))
        elif isinstance(example, str):
            inputs += tokenizer.encode([example])
        else:
            inputs += encode_pairs(tokenizer, [example])
    return inputs


def side_of(index: int) -> str:
    """A multi-vector model reads the two sides of a search differently, so its texts take turns."""
    return "document" if index % 2 == 0 else "query"


def _encode_side(tokenizer: Tokenizer, text: str, side: str) -> list[Tokens]:
    prompt = tokenizer.bundle.manifest.prompts.get(side, "")
    if side == "document":
        return tokenizer.encode([text], prompt=prompt)
    rules = MultiVectorTokens(tokenizer)
    return rules.expand(tokenizer.encode([text], prompt=prompt, limit=rules.query_limit(prompt)))


def encode_long(tokenizer: Tokenizer, length: int, task: TaskName) -> Tokens:
    """Return an input of `length` tokens or, below the model's limit, of a few more."""
    text = " ".join([_LONG_TEXT] * (length // max(tokenizer.count(_LONG_TEXT), 1) + 2))
    if TASKS[task].takes_pairs:
        return encode_pairs(tokenizer, [(text[:40], text)], limit=length)[0]
    return tokenizer.encode([text], limit=length)[0]
