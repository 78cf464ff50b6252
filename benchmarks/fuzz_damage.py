"""Damage a collection's file at random, and check that every failure is a named one.

python benchmarks/fuzz_damage.py [--rounds N] [--seed S]

It exits with 1 if an operation raises anything but a GalvanError, if a cosine is impossible, or if
a file that passes the check of `galvan doctor` then fails.
"""

import random
import shutil
import tempfile
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from harness import argument_parser

from galvan import Database, Document, Engine, GalvanError
from galvan.search.stores.sqlite.folder import check_collections

DIMENSIONS = 16
VECTOR = [1.0] * DIMENSIONS
PAGE_BYTES = 8192


def sound_file(engine: Engine, folder: Path) -> bytes:
    vectors = np.random.default_rng(0).normal(size=(300, DIMENSIONS))
    with Database(folder, engine) as database:
        database.create("c", dimensions=DIMENSIONS).upsert(
            Document(
                id=str(n),
                title=f"title {n}",
                text=f"cat word{n} é " * (1 + n % 9),
                metadata={"n": n, "tags": ["a", f"t{n % 5}"]},
                vector=vector,
            )
            for n, vector in enumerate(vectors)
        )
    return (folder / "c.sqlite").read_bytes()


def damage(sound: bytes, generator: random.Random) -> bytes:
    data = bytearray(sound)
    used = np.flatnonzero(np.frombuffer(sound, np.uint8))  # Damage to empty space tests little.
    start = int(generator.choice(used))
    size = min(generator.choice([1, 8, 512]), len(data) - start)
    kind = generator.choice(["bits", "zeros", "noise", "page", "truncation"])
    if kind == "bits":
        for _ in range(generator.randint(1, 8)):
            data[generator.choice(used)] ^= 1 << generator.randrange(8)
    elif kind == "zeros":
        data[start : start + size] = bytes(size)
    elif kind == "noise":
        data[start : start + size] = generator.randbytes(size)
    elif kind == "page":
        source, target = (generator.randrange(0, len(data), PAGE_BYTES) for _ in range(2))
        data[target : target + PAGE_BYTES] = sound[source : source + PAGE_BYTES]
    else:
        del data[start:]
    return bytes(data)


def search(collection, **options) -> None:
    for hit in collection.search(k=999, **options):
        assert hit.scores.dense is None or abs(hit.scores.dense) < 1.001, hit.scores


OPERATIONS = [
    lambda collection: collection.describe(),
    lambda collection: collection.page(limit=999),
    partial(search, vector=VECTOR),
    lambda collection: collection.list(limit=999, sort="-n", include=["vector"]),
    lambda collection: collection.list(filter={"$id": {"$prefix": "1"}}, sort="tags"),
    partial(search, vector=VECTOR, facets=["tags", "n"], group_by="n"),
    partial(search, vector=VECTOR, offset=5, min_score=-1),
    partial(search, text="cat"),
    partial(search, text="cat", vector=VECTOR, filter={"tags": "a", "n": {"$gte": 0}}),
    lambda collection: collection.upsert([Document(id=id_, vector=VECTOR) for id_ in ("1", "x")]),
    lambda collection: collection.patch("x", {"n": 1}),
    lambda collection: collection.patch_matching({"n": {"$lt": 20}}, {"seen": True}),
    lambda collection: collection.delete(filter={"n": {"$gte": 50}}),
    partial(search, vector=VECTOR),
]


def outcome(engine: Engine, folder: Path) -> str:
    is_reported = check_collections(folder)["c"] is not None
    has_failed = False
    with Database(folder, engine) as database:
        for operation in OPERATIONS:
            try:
                operation(database.collection("c"))
            except GalvanError:
                if not is_reported:
                    raise
                has_failed = True
        database.delete("c")
    if has_failed:
        return "found by a request and by the check"
    return "found by the check" if is_reported else "not noticed"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    outcomes = Counter()
    with Engine() as engine, tempfile.TemporaryDirectory() as scratch:
        sound = sound_file(engine, Path(scratch, "sound"))
        for seed in range(args.seed, args.seed + args.rounds):
            folder = Path(scratch, "damaged")
            folder.mkdir()
            (folder / "c.sqlite").write_bytes(damage(sound, random.Random(seed)))
            try:
                outcomes[outcome(engine, folder)] += 1
            except Exception:
                print(f"Seed {seed}:\n{traceback.format_exc(limit=-2)}")
                outcomes["wrong"] += 1
            shutil.rmtree(folder)
    print(dict(outcomes))
    raise SystemExit(1 if outcomes["wrong"] else 0)


if __name__ == "__main__":
    main()
