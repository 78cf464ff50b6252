"""Cuts a text of any length into a model's inputs, keeping each token's place in the text."""

from dataclasses import dataclass
from typing import Any

from galvan.engine.windows import TextEncoding, windows


@dataclass(frozen=True)
class Window:
    features: dict[str, Any]
    span: slice
    """Which of the text's tokens it holds."""
    lead: int
    """How many tokens come before them."""


def read_text(tokenizer: Any, text: str) -> TextEncoding:
    return TextEncoding.of(
        text, tokenizer(text, add_special_tokens=False, verbose=False).encodings[0]
    )


def windows_of(
    tokenizer: Any, reading: TextEncoding, question: str | None = None, overlap: int = 0
) -> list[Window]:
    """Inputs that cover the text, each after the question if there is one."""
    # A stand-in for the text shows where the tokenizer's template puts it.
    frame = tokenizer(*filter(None, [question]), "a", verbose=False)
    places = [i for i, text in enumerate(frame.sequence_ids()) if text == int(bool(question))]
    lead, tail = places[0], places[-1] + 1
    room = tokenizer.model_max_length - len(frame["input_ids"]) + len(places)
    found = []
    for start, end in windows(len(reading.ids), room, min(overlap, room // 2)):
        ids = reading.ids[start:end]
        features = {
            name: row[:lead] + (ids if name == "input_ids" else [row[lead]] * len(ids)) + row[tail:]
            for name, row in frame.items()
        }
        found.append(Window(features, slice(start, end), lead))
    return found if reading.ids else []
