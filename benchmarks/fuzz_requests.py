"""Send damaged and enlarged bodies to every route that takes JSON, on a capped server.

python benchmarks/fuzz_requests.py [--seconds 120] [--seed 0] [--model MODEL]...

First, values in valid bodies are replaced at random. Then each value in turn is made large, and
then ten times as large, and the server's processor time and peak memory are compared. The exit
status is 1 if a request gets a 500, if the server ends, or if a cost grows faster than its body.
"""

import copy
import json
import random
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psutil
from harness import argument_parser, resident_mb, serve

NOTES = "/v1/collections/notes"
DOCUMENT = {"id": "1", "title": "Cats", "text": "a cat", "metadata": {"year": 2020}}
BODIES = {
    "/v1/embeddings": {"input": ["a cat"], "model": None, "dimensions": 8, "input_type": "query"},
    "/v2/embed": {
        "inputs": [{"content": [{"type": "text", "text": "a"}]}],
        "embedding_types": ["int8"],
    },
    "/v2/rerank": {
        "query": "a",
        "documents": [{"text": "b"}],
        "rank_fields": ["text"],
        "return_documents": True,
    },
    "/api/embed": {"input": "a", "truncate": False},
    "/embed": {"inputs": [[20]], "parameters": {"truncation_direction": "left"}},
    "/similarity": {"inputs": {"source_sentence": "a", "sentences": ["b"]}},
    "/rerank": {"query": "a", "texts": ["b"], "return_text": True, "top_n": 1},
    "/predict": {"inputs": [["a", "b"]]},
    "/tokenize": {"inputs": ["a"]},
    "/decode": {"ids": [[20]]},
    "/": {"inputs": "a", "parameters": {"top_k": 1}},
    "/v1/token-embeddings": {"input": ["a cat"], "spans": [[[0, 1]]], "layer": 0},
    f"{NOTES}/documents": {"documents": [DOCUMENT]},
    f"{NOTES}/delete": {"filter": {"year": {"$in": [1999]}}},
    f"{NOTES}/search": {
        "query": "cat",
        "k": 1,
        "offset": 0,
        "passages": 1,
        "min_score": 0.0,
        "filter": {"$or": [{"year": 2020}]},
        "include": ["text"],
    },
}
ODD_VALUES = [
    *(None, True, 0, -1, 2**31, 2**63, 2**64 + 1, -(2**63) - 1, 10**300, 1e308, 0.5),
    *("", " ", "\0", "\x1b[2J", "\ud83d", "\u0301", "$or", "a.b", "😀" * 99),
    *([], [[]], [None], {}, {"": {}}, {"$in": []}),
]
ENLARGEMENTS = {
    "words": lambda value, size: "ab " * size,
    "one word": lambda value, size: "a" * size,
    "marks": lambda value, size: "a" + "\u0301\u0316" * size,
    "copies": lambda value, size: (value if isinstance(value, list) else [value]) * size,
    "keys": lambda value, size: {str(number): value for number in range(size)},
}
SIZE = 1000
MAX_GROWTH = 25
# Below these, a cost is mostly noise.
NOTABLE_SECONDS = 0.01
NOTABLE_MB = 4


def places(value, path=()):
    """Yield the path of the value, and of every value inside it."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def changed(value, path, change):
    if not path:
        return change(value)
    result = copy.copy(value)
    result[path[0]] = changed(value[path[0]], path[1:], change)
    return result


def damage(rng: random.Random, body: dict) -> bytes:
    for _ in range(rng.randint(1, 2)):
        body = changed(body, rng.choice(list(places(body))), lambda _: rng.choice(ODD_VALUES))
    content = bytearray(json.dumps(body).encode())
    if rng.random() < 0.1:
        content[rng.randrange(len(content))] = rng.randrange(256)
    return bytes(content)


def cost(server: psutil.Process, http, route: str, body) -> tuple[int, float, float]:
    """Return a request's status, and the processor seconds and megabytes that it took."""
    Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # This resets the peak.
    megabytes = resident_mb(server.pid)
    seconds = sum(server.cpu_times()[:2])
    status = http.post(route, json=body).status_code
    seconds = sum(server.cpu_times()[:2]) - seconds
    return status, seconds, resident_mb(server.pid, peak=True) - megabytes


def find_steep_costs(server: psutil.Process, http, statuses: Counter):
    for route, body in BODIES.items():
        for path in places(body):
            for name, enlarge in ENLARGEMENTS.items():
                costs = []
                for size in (SIZE, 10 * SIZE):
                    enlarged = changed(body, path, partial(enlarge, size=size))
                    status, *spent = cost(server, http, route, enlarged)
                    statuses[status] += 1
                    costs.append(spent)
                (seconds, megabytes), (large_seconds, large_megabytes) = costs
                is_slow = large_seconds > MAX_GROWTH * max(seconds, NOTABLE_SECONDS)
                if is_slow or large_megabytes > MAX_GROWTH * max(megabytes, NOTABLE_MB):
                    yield f"{route} {path} {name}: {costs}"


def main(args) -> bool:
    rng = random.Random(args.seed)
    statuses = Counter()
    flags = [f"--model={model}" for model in args.model]
    with serve(*flags, capped=True) as (process, http):
        http.put(NOTES).raise_for_status()
        for route, body in BODIES.items():
            http.post(route, json=body).raise_for_status()
        deadline = time.monotonic() + args.seconds
        while time.monotonic() < deadline:
            route = rng.choice(list(BODIES))
            content = damage(rng, BODIES[route])
            status = http.post(route, content=content).status_code
            statuses[status] += 1
            if status >= 500:
                print(status, route, content)
        steep_costs = list(find_steep_costs(psutil.Process(process.pid), http, statuses))
    print(f"Statuses: {dict(statuses)}", *steep_costs, sep="\n")
    return max(statuses) < 500 and not steep_costs


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--seconds", type=float, default=120, help="how long to send damaged bodies"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", action="append", default=[], help="an embedder, then a reranker")
    sys.exit(0 if main(parser.parse_args()) else 1)
