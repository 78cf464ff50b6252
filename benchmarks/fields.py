"""Measure broad filters, listings and a patch by filter in a large collection, in process.

python benchmarks/fields.py SCRATCH/SIZE

The folder is the one that scale.py has left. Each filter's first use is timed too, with nothing of
its field in memory. The times are processor time, so they leave out waiting for the disk.
"""

import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import argument_parser
from workload import DIMENSIONS

from galvan import Database, Engine
from galvan.search.stores.sqlite import filter_cache

REPEATS = 30

# Each number gives another condition on the same field. $exists has only the one.
FILTERS = {
    "a range of numbers": lambda n: {"bucket": {"$gte": 100 * n, "$lt": 100 * n + 5000}},
    "a range of unique texts": lambda n: {"name": {"$gte": f"{n:02}", "$lt": f"{n + 50}"}},
    "a value in lists of three": lambda n: {"tags": {"$in": ["half0", f"unused{n}"]}},
    "$exists": lambda _: {"note": {"$exists": True}},
    "$exists, lists of three": lambda _: {"tags": {"$exists": True}},
    "$prefix on $id": lambda n: {"$id": {"$prefix": str(1 + n % 9)}},
}
LISTINGS = {
    "as stored": {},
    "filtered": {"filter": {"note": "x"}},
    "sorted by a number": {"sort": "bucket"},
    "sorted by $id": {"sort": "-$id"},
    "sorted by a list": {"sort": "tags"},
    "filtered and sorted": {"filter": {"note": "x"}, "sort": "-name"},
    "the filter passes only the last tenth": {
        "filter": {"bucket": {"$lt": 1000}},
        "sort": "-bucket",
    },
}


def timed(function):
    start = time.process_time()
    result = function()
    return 1000 * (time.process_time() - start), result


def print_row(label: str, *milliseconds: float) -> None:
    print(f"{label:40}", *(f"{value:9.1f}" for value in milliseconds), flush=True)


def measure_filters(collection) -> None:
    vectors = np.random.default_rng(0).normal(size=(REPEATS, DIMENSIONS))

    def search(filters: list[dict | None]) -> list[float]:
        return [
            timed(partial(collection.search, vector=vector, filter=filter_))[0]
            for vector, filter_ in zip(vectors, filters, strict=True)
        ]

    print("Dense search, ms: first use; the same again; a second condition; further ones")
    print_row("no filter", statistics.median(search([None] * REPEATS)))
    for name, condition in FILTERS.items():
        filter_cache.clear()
        first, *again = search([condition(0)] * REPEATS)
        second, *further = search([condition(n + 1) for n in range(REPEATS)])
        print_row(name, first, statistics.median(again), second, statistics.median(further))


def measure_listings(collection) -> None:
    print("Pages of 100, ms: the first; the slowest; the median")
    for name, options in LISTINGS.items():
        filter_cache.clear()
        times = []
        after = None
        for _ in range(REPEATS):
            milliseconds, page = timed(partial(collection.list, after=after, **options))
            times.append(milliseconds)
            after = page.next
        print_row(name, times[0], max(times), statistics.median(times))


def measure_patch(collection) -> None:
    hundredth = {"bucket": {"$lt": 100}}
    milliseconds, count = timed(partial(collection.patch_matching, hundredth, {"seen": True}))
    collection.patch_matching(hundredth, {"seen": None})
    print_row(f"patching {count:,} documents, ms", milliseconds)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    with Engine() as engine, Database(parser.parse_args().folder, engine) as database:
        collection = database.collection("scale")
        measure_filters(collection)
        measure_listings(collection)
        measure_patch(collection)


if __name__ == "__main__":
    main()
