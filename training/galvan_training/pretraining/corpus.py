"""A tokenised corpus on disk, read through memory maps, and the sequences packed from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from galvan_training.pretraining.vocabulary import Ids


class Break(IntEnum):
    """What begins at a token."""

    NONE = 0
    WORD = 1
    SENTENCE = 2


@dataclass(frozen=True)
class Corpus:
    folder: Path
    tokens: NDArray[np.int32]
    """Every document, each followed by the separator."""
    breaks: NDArray[np.uint8]
    documents: Ids
    """[documents, 2]: the start and end of those in this split, in order."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(
            folder,
            mapped(folder / "tokens", np.int32),
            mapped(folder / "breaks", np.uint8),
            mapped(folder / "documents", np.int64).reshape(-1, 2),
        )

    @property
    def size(self) -> int:
        return int(np.diff(self.documents).sum())

    def split(self, tokens: int) -> tuple[Self, Self]:
        """The rest, and whole documents held out: at least two, and about that many tokens."""
        order = np.random.default_rng(0).permutation(len(self.documents))
        sizes = np.diff(self.documents)[order, 0].cumsum()
        count = np.clip(np.searchsorted(sizes, tokens) + 1, 2, len(order) // 2)
        rest, held = np.sort(order[count:]), np.sort(order[:count])
        return replace(self, documents=self.documents[rest]), replace(
            self, documents=self.documents[held]
        )

    def counts(self, vocabulary: int) -> Ids:
        counts = np.zeros(vocabulary, np.int64)
        for start, end in self._stretches(joined=True):
            for at in range(start, end, 1 << 24):
                counts += np.bincount(self.tokens[at : min(end, at + (1 << 24))], None, vocabulary)
        return counts

    def fill(self, start: int, end: int, room: int) -> int:
        """Where to stop: after as many whole sentences as fit, or failing that, whole words."""
        if end - start <= room:
            return end
        ahead = self.breaks[start + room : start : -1]
        return start + room - int(ahead.argmax())

    def pack(self, room: int, *, joined: bool) -> Iterator[tuple[int, int]]:
        """Each sequence's start and end. If `joined`, one may run on into the next document."""
        for first, end in self._stretches(joined):
            start = first
            while start < end:
                stop = self.fill(start, end, room)
                yield start, stop
                start = stop

    def _stretches(self, joined: bool) -> Iterator[tuple[int, int]]:
        starts, ends = self.documents.T
        if joined:  # never across a document that is in the other split
            gaps = starts[1:] != ends[:-1] + 1
            starts, ends = starts[np.r_[True, gaps]], ends[np.r_[gaps, True]]
        return ((int(start), int(end)) for start, end in zip(starts, ends, strict=True))


@dataclass(frozen=True)
class Sequence:
    """Consecutive tokens of a corpus, from which an objective makes one example."""

    corpus: Corpus
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    @property
    def ids(self) -> Ids:
        return self.corpus.tokens[self.start : self.end].astype(np.int64)

    def starts(self, of: Break) -> Ids:
        """Where words or sentences begin. The first token counts as a beginning."""
        begins = self.corpus.breaks[self.start : self.end] >= of
        begins[0] = True
        return np.flatnonzero(begins)

    def shortened(self, room: int) -> Self:
        return replace(self, end=self.corpus.fill(self.start, self.end, room))

    def halves(self, random: np.random.Generator) -> tuple[Self, ...]:
        """Cut between two sentences. A single sentence stays whole."""
        places = self.starts(Break.SENTENCE)[1:]
        if not len(places):
            return (self,)
        cut = self.start + int(places[random.integers(len(places))])
        return replace(self, end=cut), replace(self, start=cut)

    def from_elsewhere(self, room: int, random: np.random.Generator) -> Self:
        """Sentences of another document, packed by the same rule so that length tells little."""
        corpus, documents = self.corpus, self.corpus.documents
        for _ in range(20):
            # By token, not by document, or short documents would mark the wrong pairs.
            place = int(random.integers(documents[0, 0], documents[-1, 1]))
            own, other = np.searchsorted(documents[:, 0], (self.start, place), "right") - 1
            if other == own or place >= documents[other, 1]:
                other = (own + random.integers(1, len(documents))) % len(documents)
                place = int(random.integers(*documents[other]))
            first, end = map(int, documents[other])
            start = place - int(corpus.breaks[first : place + 1][::-1].argmax())
            stop = corpus.fill(start, end, room)
            if stop == end or corpus.breaks[stop] == Break.SENTENCE:
                break
        return replace(self, start=start, end=stop)


def mapped(path: Path, dtype: type[np.generic]) -> np.ndarray:
    # A plain view: slicing the memmap class itself is several times slower.
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)
