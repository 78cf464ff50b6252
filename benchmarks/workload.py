"""Documents for the scale benchmarks: clustered synthetic vectors, and real words.

Vectors are drawn round 1,000 centres of unequal weight in 48 latent dimensions, then projected to
384 with added noise. A text is 30 words drawn by their frequency in a corpus, and a query is 6.
"""

import gzip
import json
import re
import statistics
import time
from collections import Counter

import numpy as np

DIMENSIONS, LATENT, CENTRES = 384, 48, 1000
BATCH, QUERIES, BUCKETS = 2000, 100, 10_000
SHARES = {"none": None, "50%": 0.5, "1%": 0.01, "0.01%": 0.0001}


class Workload:
    def __init__(self, corpus: str, size: int) -> None:
        self.size, random = size, np.random.default_rng(0)
        with (gzip.open if corpus.endswith(".gz") else open)(corpus, "rb") as lines:
            counts = Counter(
                w for line in lines for w in re.findall("[a-z]+", json.loads(line)["text"].lower())
            )
        self._words, frequencies = np.array(list(counts), object), np.array(list(counts.values()))
        self._frequencies = frequencies / frequencies.sum()
        self._centres = random.normal(size=(CENTRES, LATENT))
        self._weights = random.dirichlet(np.full(CENTRES, 2.0))
        self._projection = random.normal(size=(LATENT, DIMENSIONS)) / LATENT**0.5
        self.buckets = random.integers(BUCKETS, size=size)
        self.query_vectors = self._vectors(random, QUERIES)
        self.query_texts = self._texts(random, QUERIES, 6)
        self._places = random.random(QUERIES)

    def _vectors(self, random, count: int) -> np.ndarray:
        latent = self._centres[random.choice(CENTRES, count, p=self._weights)]
        latent = latent + random.normal(size=latent.shape)
        vectors = latent @ self._projection + 0.5 * random.standard_normal((count, DIMENSIONS), "f")
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f")

    def _texts(self, random, count: int, words: int) -> list[str]:
        return [
            " ".join(row) for row in random.choice(self._words, (count, words), p=self._frequencies)
        ]

    def batches(self):
        """Rows, vectors and texts; the same on every call."""
        for start in range(0, self.size, BATCH):
            random = np.random.default_rng([1, start])
            yield (
                range(start, start + BATCH),
                self._vectors(random, BATCH),
                self._texts(random, BATCH, 30),
            )

    def bounds(self, query: int, share: float) -> tuple[int, int]:
        """A range of buckets that holds this share of the documents; another for each query."""
        width = round(share * BUCKETS)
        low = int(self._places[query] * (BUCKETS - width))
        return low, low + width

    def truths(self, vectors: np.ndarray) -> dict[str, list[set[int]]]:
        """Each query's true ten best under each filter, by NumPy."""
        truths = {name: [] for name in SHARES}
        for query, scores in enumerate(self.query_vectors @ vectors.T):
            for name, share in SHARES.items():
                low, high = self.bounds(query, share or 1)
                rows = np.flatnonzero((self.buckets >= low) & (self.buckets < high))
                best = (
                    np.argpartition(-scores[rows], min(9, len(rows) - 1))[:10] if len(rows) else []
                )
                truths[name].append(set(rows[best].tolist()))
        return truths


def measure(search, truths: list[set[int]] | None = None) -> tuple[float, float | None]:
    """The median milliseconds of `search(query number)`, and its recall."""
    search(0)
    times, found = [], []
    for query in range(QUERIES):
        start = time.perf_counter()
        found.append(search(query))
        times.append(1000 * (time.perf_counter() - start))
    if truths is None:
        return statistics.median(times), None
    shared = sum(len(truth & set(map(int, ids))) for truth, ids in zip(truths, found, strict=True))
    return statistics.median(times), shared / sum(map(len, truths))


def report(name: str, milliseconds: float, recall: float | None = None) -> None:
    print(
        f"{name:44}{milliseconds:9.2f} ms" + (f"  recall@10 {recall:.3f}" if recall else ""),
        flush=True,
    )
