"""Fuzz metadata, filters and keyword queries, in process.

python benchmarks/fuzz_filters.py [--seconds 60] [--seed 0]

First, each hostile shape is stored and searched at two sizes, and its time, memory and disk must
grow no faster than its size. Then random filters, sorted pages and patches are compared with brute
force, and arbitrary JSON and text must give a result or an InvalidInputError.
"""

import random
import sys
import tempfile
import time
import tracemalloc
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

from harness import argument_parser

sys.path.insert(0, str(Path(__file__).parents[1]))

from galvan import Database, Document, Engine
from galvan.search.stores.sqlite import answers, columns, field_index, field_values, masks, ordering
from galvan_core.support.errors import InvalidInputError
from tests.search import brute_force, brute_force_listing

MAX_GROWTH = 25  # At ten times the size. Quadratic work would give 100.
OPERATORS = ["$and", "$or", "$not", "$eq", "$ne", "$in", "$nin", "$gt", "$lte", "$exists", "$x"]
OPERATORS += ["$all", "$prefix"]
NAMES = ["a", "$id", "$title", "a.0", "", ".", "0", "a.99999999999", "\ud800", "k" * 600]
SCALARS = [None, True, 0, 2**64, -(10**400), float("nan"), 1e308, "", "\ud800", "2020-01-01T25:00"]
CHARACTERS = "aZ9 \"'*^:()-\0\u0301\u0316\u0f73\ufdfa\u1161\u3099猫が😀\ud800\U0010ffff"


def lists_of_objects(depth, leaf):
    for _ in range(depth):
        leaf = {"k" * 20: [leaf]}
    return leaf


def with_metadata(metadata, filter_=None):
    return {"metadata": metadata}, {"vector": [1], "filter": filter_}


def with_text(text):
    return {"text": text}, {"text": text}


SHAPES = {
    "a list under a long key": lambda n: with_metadata({"k" * (n // 2): list(range(9 * n))}),
    "many keys under a long key": lambda n: with_metadata(
        {"k" * (n // 2): {str(number): 0 for number in range(9 * n)}}
    ),
    "nested lists of objects": lambda n: with_metadata(
        lists_of_objects(n // 50, {"a": list(range(n))})
    ),
    "many conditions": lambda n: with_metadata(
        {"a": 1}, {"$or": [{"a": {"$gt": number}} for number in range(n // 4)]}
    ),
    "many long values": lambda n: with_metadata(
        {"a": 1}, {"a": {"$in": [f"{number}" + "x" * 1000 for number in range(10 * n)]}}
    ),
    "a long bound": lambda n: with_metadata({"a": "x" * 1000 * n}, {"a": {"$gt": "x" * 900 * n}}),
    "a long prefix": lambda n: with_metadata(
        {"a": "猫" * 300 * n}, {"a": {"$prefix": "猫" * 200 * n}}
    ),
    "all of many values": lambda n: with_metadata(
        {"a": list(range(9 * n))}, {"a": {"$all": list(range(n // 4))}}
    ),
    "a run of marks": lambda n: with_text("a" + "\u0301" * 100 * n + "\u0316" * 100 * n),
    "a run of Han": lambda n: with_text("".join(chr(0x4E00 + i % 999) for i in range(200 * n))),
    "ligatures": lambda n: with_text("\ufdfa" * 200 * n),
}


@contextmanager
def new_collection(database):
    try:
        yield database.create("fuzz", dimensions=1)
    finally:
        database.delete("fuzz")


def cost(database, document, search) -> tuple[float, int, int]:
    """Return the seconds, peak bytes of Python memory and bytes of disk that a shape takes."""
    with new_collection(database) as collection:
        tracemalloc.start()
        start = time.process_time()
        collection.upsert([Document(vector=[1], **document)])
        collection.search(**search)
        collection.list(filter=search.get("filter"), sort="-a")
        collection.patch_matching({"$id": {"$exists": True}}, {"patched": True})
        seconds = time.process_time() - start
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return seconds, peak, collection.describe().bytes


def check_growth(database) -> None:
    print("Growth at ten times the size: time, memory, disk")
    for name, shape in SHAPES.items():
        small, large = (cost(database, *shape(size)) for size in (100, 1000))
        growth = [after / before for before, after in zip(small, large, strict=True)]
        print(f"{name:28}", *(f"{factor:5.1f}" for factor in growth))
        assert max(growth) < MAX_GROWTH, name


def any_json(rng: random.Random, depth: int = 4):
    choice = rng.random()
    if depth == 0 or choice < 0.25:
        return rng.choice(SCALARS)
    if choice < 0.45:
        return [any_json(rng, depth - 1) for _ in range(rng.randrange(3))]
    names = rng.choices(rng.choice([NAMES, OPERATORS]), k=rng.randrange(3))
    return {name: any_json(rng, depth - 1) for name in names}


def send_anything(collection, rng: random.Random) -> None:
    for _ in range(50):
        text = "".join(rng.choices(CHARACTERS, k=rng.choice([3, 8, 2000])))
        stored_text = text.replace("\ud800", "")
        with suppress(InvalidInputError):
            collection.upsert([Document(text=stored_text, metadata=any_json(rng), vector=[1])])
        with suppress(InvalidInputError):
            collection.search(text, filter=any_json(rng))
        with suppress(InvalidInputError):
            collection.patch_matching(any_json(rng), any_json(rng))
        with suppress(InvalidInputError):
            after = rng.choice([None, None, text, any_json(rng)])
            collection.list(sort=rng.choice([*NAMES, text, any_json(rng)]), after=after)
        collection.search(text)


@contextmanager
def as_if_large():
    with (
        patch.object(masks, "BROAD_ROWS", 1),
        patch.multiple(columns, MAX_EXACT_KEYS=3, BIN_SIZE=2, MAX_CHANGES=60),
        patch.multiple(columns, MAX_COUNTED_KEYS=8, MAX_SHARED_VALUES=5),
        patch.object(answers, "MAX_CHANGES", 60),
        patch.object(field_index, "PAGE_ROWS", 3),
        patch.object(field_values, "FEW_DOCUMENTS", 2),
        patch.object(ordering, "SECTION_SIZE", 2),
    ):
        yield


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Engine() as engine,
        Database(folder, engine) as database,
    ):
        check_growth(database)
        deadline = time.monotonic() + args.seconds
        for seed in count(args.seed):
            with as_if_large() if seed % 3 else nullcontext():
                for checks in (brute_force, brute_force_listing):
                    with new_collection(database) as collection:
                        checks.check_collection(collection, seed, documents=40)
            with new_collection(database) as collection:
                send_anything(collection, random.Random(seed))
            if time.monotonic() > deadline:
                break
    print(f"Seeds {args.seed} to {seed} passed.")


if __name__ == "__main__":
    main()
