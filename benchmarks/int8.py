"""Compare an embedder's int8 vectors with its float32 ones, on the texts of JSON Lines files.

python benchmarks/int8.py MODEL FILE[:FIELD]...
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np

from galvan import Engine, EngineSettings, ExportOptions
from galvan.data.readers import read_rows

MOST = 1400
ALONE = 200


def main(model: str, *files: str) -> None:
    with Engine(settings=EngineSettings(cache_mb=0)) as engine:
        engine.load(model, name="exact")
        engine.load(model, name="int8", options=ExportOptions(precision="int8"))
        exact, int8 = engine.embedder("exact"), engine.embedder("int8")
        print("kept in float32:", ", ".join(int8.manifest.float32_layers) or "nothing")
        for file in files:
            path, _, field = file.partition(":")
            texts = [row.text(field or "text") for row in islice(read_rows(Path(path)), MOST)]
            vectors = int8.embed(texts).vectors
            cosines = (vectors * exact.embed(texts).vectors).sum(axis=1)
            alone = np.concatenate([int8.embed([text]).vectors for text in texts[:ALONE]])
            print(
                f"{file}: {len(texts)} texts; cosine to float32 {cosines.mean():.4f} on average, "
                f"{cosines.min():.4f} at worst; alone against in a batch "
                f"{(alone * vectors[:ALONE]).sum(axis=1).min():.6f} at worst"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
