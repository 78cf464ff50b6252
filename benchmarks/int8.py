"""Compare an embedder's int8 vectors and speed with float32's, on the texts of JSON Lines files.

python benchmarks/int8.py MODEL FILE[:FIELD]...
"""

import time
from itertools import islice
from pathlib import Path

import numpy as np
from harness import argument_parser

from galvan import Engine, EngineSettings, ExportOptions
from galvan.engine import Embedder
from galvan.indexing.readers import read_rows

MAX_TEXTS = 1400
TEXTS_EMBEDDED_ALONE = 200


def timed_embed(embedder: Embedder, texts: list[str]) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    vectors = embedder.embed(texts).vectors
    return vectors, time.perf_counter() - start


def compare(float32: Embedder, int8: Embedder, texts: list[str]) -> None:
    int8_vectors, int8_seconds = timed_embed(int8, texts)
    float32_vectors, float32_seconds = timed_embed(float32, texts)
    print(f"  int8 is {float32_seconds / int8_seconds:.2f} times as fast as float32")

    cosines = (int8_vectors * float32_vectors).sum(axis=1)
    print(f"  cosine to float32: {cosines.mean():.4f} on average, {cosines.min():.4f} at worst")

    alone = np.concatenate([int8.embed([text]).vectors for text in texts[:TEXTS_EMBEDDED_ALONE]])
    cosines = (alone * int8_vectors[: len(alone)]).sum(axis=1)
    print(f"  cosine between a text alone and in a batch: {cosines.min():.6f} at worst")


def main(model: str, files: list[str]) -> None:
    with Engine(settings=EngineSettings(cache_mb=0)) as engine:
        float32 = engine.load(model, name="float32", options=ExportOptions(precision="float32"))
        int8 = engine.load(model, name="int8", options=ExportOptions(precision="int8"))
        print("kept in float32:", ", ".join(int8.manifest.float32_layers) or "nothing")
        for file in files:
            path, _, field = file.partition(":")
            rows = islice(read_rows(Path(path)), MAX_TEXTS)
            texts = [row.text(field or "text") for row in rows]
            print(f"{file}: {len(texts)} texts")
            compare(float32, int8, texts)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+", metavar="FILE[:FIELD]")
    args = parser.parse_args()
    main(args.model, args.files)
