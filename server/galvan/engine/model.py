"""What every kind of model shares: a bundle, its tokenizer, and a way to the workers."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from galvan.engine.caller import current_caller
from galvan.engine.scheduler import SMALL_TOKENS
from galvan.engine.workers import Output, Workers
from galvan.errors import InvalidInputError
from galvan_export.bundle import Bundle
from galvan_export.checks import probe
from galvan_export.session import Session
from galvan_export.tokenizer import Side, Tokenizer, Tokens
from galvan_export.weights import Floats

Truncate = bool | Side
"""What to do with over-long input: cut it as the model does, cut a given side, or refuse it."""


@dataclass(frozen=True, kw_only=True)
class Result:
    tokens: int
    """How many tokens the model read, special tokens included."""
    truncated: list[int]
    """The positions of the inputs that were cut."""


class Model:
    kind: ClassVar[str] = "model"

    def __init__(self, name: str, bundle: Bundle, workers: Workers) -> None:
        self.name, self.bundle, self.manifest = name, bundle, bundle.manifest
        self.tokenizer = Tokenizer(bundle)
        self.loaded_at = int(time.time())
        self._workers = workers
        session = Session(bundle, "task", device=workers.device)
        self._output = Output(session, self.manifest.graphs["task"].outputs[0])
        probe(bundle, session, self.tokenizer)

    def __str__(self) -> str:
        manifest = self.manifest
        facts = [self.kind, manifest.precision, f"{manifest.max_length} tokens"]
        facts += [f"{name} prompt {prompt!r}" for name, prompt in manifest.prompts.items()]
        return f"{self.name} ({', '.join(facts)}) on {self._workers.device}"

    @contextmanager
    def _tokenizing(self, texts: Sequence[object]) -> Iterator[None]:
        """Under overload, refuse before spending time on the texts."""
        if isinstance(texts, str):
            raise InvalidInputError("Give a list of texts, not one string.")
        # Too many to be a small request, since each has special tokens and a word or more.
        self._workers.check_room(small=len(texts) * 3 <= SMALL_TOKENS)
        with current_caller().timing("tokenization"):
            yield

    def _run(self, inputs: list[Tokens], truncate: Truncate) -> list[Floats]:
        self._check_lengths(inputs, truncate)
        return self._workers.run(self._output, inputs)

    def _run_rows(self, inputs: list[Tokens], truncate: Truncate) -> Floats:
        rows = np.array(self._run(inputs, truncate), np.float32)
        return rows.reshape(len(inputs), self.manifest.dimensions)

    def _check_lengths(self, inputs: list[Tokens], truncate: Truncate) -> None:
        if not truncate and (cut := truncated(inputs)):
            tokens = inputs[cut[0]]
            raise InvalidInputError(
                f"Input {cut[0]} has {len(tokens) + tokens.dropped} tokens, and {self.name} reads "
                f"{len(tokens)}. Shorten it, or allow truncation."
            )


def side_of(truncate: Truncate) -> Side | None:
    return truncate if isinstance(truncate, str) else None


def truncated(inputs: list[Tokens]) -> list[int]:
    return [index for index, tokens in enumerate(inputs) if tokens.dropped]


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)), np.float32)
