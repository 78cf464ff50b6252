"""What every kind of model shares: a bundle, prompts, token vectors, and a way to the workers."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.engine.scheduler import Priority
from galvan.engine.token_vectors import TokenVectors
from galvan.engine.windows import TextEncoding
from galvan.engine.workers import Output, Workers
from galvan_core.bundle.manifest import LAST_LAYER, Bundle
from galvan_core.bundle.tokenizer import Side, Tokenizer, Tokens
from galvan_core.runtime.onnx.session import Session
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import InvalidInputError, TooLongError
from galvan_export.options import ExportOptions
from galvan_export.verify.checks import probe

Truncate = bool | Side
"""What to do with over-long input: cut it as the model does, cut a given side, or refuse it."""

# What other services call the two sides of a search. Texts compared as equals count as queries.
_INPUT_TYPES = {
    **dict.fromkeys(("query", "search_query", "classification", "clustering"), "query"),
    **dict.fromkeys(("document", "search_document", "passage"), "document"),
}


@dataclass(frozen=True, kw_only=True)
class Result:
    tokens: int
    """How many tokens the model read, special tokens included."""
    truncated: list[int]
    """The positions of the inputs that were cut."""
    prompt: str | None = None
    """The name of the prompt that was put before the texts, if any."""


@dataclass(frozen=True, kw_only=True)
class Unpooled(Result):
    rows: list[Floats]
    """For each text, the last layer's vector for every token, special tokens included."""


class Model:
    kind: ClassVar[str] = "model"

    def __init__(
        self, name: str, bundle: Bundle, workers: Workers, origin: tuple[str, ExportOptions]
    ) -> None:
        self.name, self.bundle, self.manifest = name, bundle, bundle.manifest
        self.origin = origin
        """What `Engine.load` needs to load it again, from any working folder."""
        self.tokenizer = Tokenizer(bundle, check=stop_if_abandoned)
        self.loaded_at = int(time.time())
        self._workers = workers
        session = Session(bundle, "task", device=workers.device)
        probe(bundle, session, self.tokenizer)
        output = self.manifest.graphs["task"].outputs[0]
        self._output = Output(session, output, self.manifest.build_id, workers.lone_session(bundle))
        self._token_session: Session | None = None
        self._loading = threading.Lock()

    def __str__(self) -> str:
        manifest = self.manifest
        facts = [self.kind, manifest.precision, f"{manifest.max_length} tokens"]
        facts += [f"{name} prompt {prompt!r}" for name, prompt in manifest.prompts.items()]
        return f"{self.name} ({', '.join(facts)}) on {self._workers.device}"

    def prompt(self, input_type: str | None) -> tuple[str | None, str]:
        """The name and text of the prompt for "query", "document" or a prompt's own name."""
        prompts, wanted = self.manifest.prompts, input_type or "document"
        if wanted not in prompts and wanted not in _INPUT_TYPES:
            known = ", ".join(sorted({*prompts, "query", "document"}))
            raise InvalidInputError(f"{self.name} has no prompt {wanted!r}. Use one of: {known}.")
        names = (wanted, _INPUT_TYPES.get(wanted), self.manifest.default_prompt)
        return next(((name, prompts[name]) for name in names if name in prompts), (None, ""))

    def token_vectors(
        self, texts: Sequence[str], *, layer: int = -1, input_type: str | None = None
    ) -> list[TokenVectors]:
        """Every token's vector in its context. Layer 0 is the embeddings, and -1 the last."""
        read = self._read(texts, self._layer(layer), self.prompt(input_type)[1])
        return [TokenVectors(reading.text, reading.offsets, rows) for reading, rows in read]

    def unpooled(
        self, texts: Sequence[str], *, input_type: str | None = None, truncate: Truncate = True
    ) -> Unpooled:
        """The token vectors that pooling would be given, for texts cut to the limit."""
        name, inputs = self._encode(texts, input_type, truncate)
        rows = self._workers.run(self._layer(-1), inputs)
        return Unpooled(rows=rows, tokens=size(inputs), truncated=truncated(inputs), prompt=name)

    def _layer(self, layer: int) -> Output:
        graph = self.manifest.graphs.get("tokens")
        if graph is None:
            raise InvalidInputError(f"The ONNX file of {self.name} gives no token vectors.")
        count = len(graph.outputs)
        if graph.outputs == (LAST_LAYER,) and layer != -1:
            raise InvalidInputError(f"{self.name} gives only its last layer, -1.")
        if not -count <= layer < count:
            raise InvalidInputError(f"layer must be {-count} to {count - 1} for {self.name}.")
        with self._loading:
            if self._token_session is None:
                self._token_session = Session(self.bundle, "tokens", device=self._workers.device)
        return Output(self._token_session, graph.outputs[layer], self.manifest.build_id)

    @contextmanager
    def _tokenizing(self, texts: Sequence[object]) -> Iterator[None]:
        """Under overload, refuse before spending time on the texts."""
        if isinstance(texts, str):
            raise InvalidInputError("Give a list of texts, not one string.")
        fewest = sum(min(2 + len(str(text)) // 8, self.manifest.max_length) for text in texts)
        self._workers.check_room(Priority.of(fewest, background=current_caller().background))
        with current_caller().timing("tokenization"):
            yield

    def _encode(
        self,
        texts: Sequence[str],
        input_type: str | None,
        truncate: Truncate,
        limit: int | None = None,
    ) -> tuple[str | None, list[Tokens]]:
        name, prompt = self.prompt(input_type)
        # Clients of other servers write a model's prompts themselves; a second would do harm.
        written = () if input_type else tuple(filter(None, self.manifest.prompts.values()))
        with self._tokenizing(texts):
            inputs = self.tokenizer.encode(
                texts, prompt=prompt, unless=written, side=side_of(truncate), limit=limit
            )
        added = not all(text.startswith(written) for text in texts)
        return name if added else None, self._checked(inputs, truncate)

    def _checked(self, inputs: list[Tokens], truncate: Truncate) -> list[Tokens]:
        if not truncate and (cut := truncated(inputs)):
            tokens = inputs[cut[0]]
            raise TooLongError(
                f"Input {cut[0]} has {len(tokens) + tokens.dropped} tokens, and {self.name} reads "
                f"{len(tokens)}. Shorten it, or allow truncation."
            )
        return inputs

    def _rows(self, inputs: list[Tokens]) -> Floats:
        rows = np.array(self._workers.run(self._output, inputs), np.float32)
        return rows.reshape(len(inputs), self.manifest.dimensions)

    def _read(
        self, texts: Sequence[str], output: Output, prompt: str = ""
    ) -> list[tuple[TextEncoding, Floats]]:
        """Each text's tokens with one row of `output` apiece, however long the text."""
        readings, tokens, tokenizer = [], 0, self.tokenizer
        with self._tokenizing(texts):
            encodings = tokenizer.split((prompt + text for text in texts), offsets=True)
            for text, encoding in zip(texts, encodings, strict=True):
                current_caller().check_size(tokens := tokens + len(encoding))
                readings.append(TextEncoding.of(text, encoding, prompt))
            inputs = [window for reading in readings for window in reading.inputs(tokenizer)]
        outputs = iter(self._workers.run(output, inputs))
        return [(reading, reading.stitch(tokenizer, outputs)) for reading in readings]


def side_of(truncate: Truncate) -> Side | None:
    return truncate if isinstance(truncate, str) else None


def size(inputs: list[Tokens]) -> int:
    return sum(map(len, inputs))


def truncated(inputs: list[Tokens]) -> list[int]:
    return [index for index, tokens in enumerate(inputs) if tokens.dropped]
