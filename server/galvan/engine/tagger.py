"""Texts to labelled spans: entities, or how likely each token is to have been replaced."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Literal

import numpy as np

from galvan.engine.activations import activate
from galvan.engine.model import Model
from galvan.engine.windows import Reading
from galvan_export.weights import Floats

Aggregation = Literal["first", "average", "max", "simple", "none"]
"""How a word's tokens agree on a label: by the first, their mean or the surest. With "simple"
each token stands alone, and with "none" neighbours are not joined into entities either."""

_OUTSIDE = "O"


@dataclass(frozen=True)
class Tag:
    label: str
    score: float
    text: str
    start: int
    end: int


class Tagger(Model):
    kind = "tagger"

    def tag(self, texts: Sequence[str], *, aggregation: Aggregation = "first") -> list[list[Tag]]:
        """Each text's entities. A model with one label gives every token's score instead."""
        if len(self.manifest.labels) == 1:
            aggregation = "none"
        found = []
        for reading, logits in self._read(texts, self._output):
            scores = activate(logits, self.manifest.activation)
            pieces = list(self._pieces(reading, scores, aggregation))
            tags = pieces if aggregation == "none" else _entities(reading.text, pieces)
            found.append([tag for tag in tags if tag.label != _OUTSIDE])
        return found

    def _pieces(self, reading: Reading, scores: Floats, aggregation: Aggregation) -> Iterator[Tag]:
        """A label for each word or token."""
        by_word = aggregation not in ("simple", "none")
        for _, group in groupby(range(len(scores)), lambda i: reading.words[i] if by_word else i):
            tokens = list(group)
            rows = scores[tokens]
            if aggregation == "average":
                row = rows.mean(axis=0)
            else:
                row = rows[rows.max(axis=1).argmax() if aggregation == "max" else 0]
            start, end = reading.offsets[tokens[0]][0], reading.offsets[tokens[-1]][1]
            label = self.manifest.labels[int(np.argmax(row))]
            yield Tag(label, float(row.max()), reading.text[start:end], start, end)


def _entities(text: str, pieces: list[Tag]) -> list[Tag]:
    """Join neighbours of one type, in the BIO scheme or in BIOES and BILOU."""
    runs: list[tuple[str, list[Tag]]] = []
    closed = True
    for piece in pieces:
        place, kind = piece.label[:1], piece.label[2:]
        if piece.label[1:2] != "-" or place not in "BIESLU":
            place, kind = "I", piece.label
        if closed or place in "BSU" or kind != runs[-1][0]:
            runs.append((kind, []))
        runs[-1][1].append(piece)
        closed = place in "ESLU"
    return [
        Tag(
            kind,
            fmean(p.score for p in run),
            text[run[0].start : run[-1].end],
            run[0].start,
            run[-1].end,
        )
        for kind, run in runs
    ]
