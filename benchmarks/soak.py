"""Mix ordinary requests with every kind of costly traffic, on a server with 2 GB and 512 handles.

python benchmarks/soak.py PASSAGES [--minutes 10]

The exit status is 1 if an ordinary request fails, if /health ever takes over a second, or if any
request gets a 500. Ordinary requests are never retried.
"""

import itertools
import random
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import costly_traffic
import httpx
from harness import argument_parser, resident_mb, serve

from galvan.indexing.readers import read_documents

NOTES = "/v1/collections/notes"
COSTLY_CLIENTS = 3
REST_SECONDS = 5


def new_client(url: str) -> httpx.Client:
    """Each request gets a new connection, since a full server closes idle ones."""
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    return httpx.Client(base_url=url, timeout=300, limits=limits, trust_env=False)


def probe_health(url: str, deadline: float) -> list[float]:
    latencies = []
    with new_client(url) as http:
        while time.time() < deadline:
            start = time.perf_counter()
            http.get("/health").raise_for_status()
            latencies.append(time.perf_counter() - start)
            time.sleep(0.1)
    return latencies


def send_ordinary(url: str, deadline: float, passages: list[str]) -> Counter:
    rng = random.Random(0)
    outcomes = Counter()
    with new_client(url) as http:
        http.put(NOTES).raise_for_status()
        while time.time() < deadline:
            texts = rng.sample(passages, 32)
            query = texts[0][:80]
            document = {"id": str(rng.randrange(500)), "text": texts[1], "metadata": {"year": 2020}}
            requests = {
                "/v1/embeddings": {"input": query},
                "/embed": {"inputs": [text[:100] for text in texts]},
                "/v1/rerank": {"query": query, "documents": texts[:4]},
                f"{NOTES}/documents": {"documents": [document]},
                f"{NOTES}/search": {"query": query, "filter": {"year": {"$gte": 2000}}},
                f"{NOTES}/jobs?filename=note.txt": texts[2],
            }
            for path, body in requests.items():
                outcomes[status_of(http, path, body)] += 1
                time.sleep(0.2)
    return outcomes


def status_of(http: httpx.Client, path: str, body: dict | str) -> int | str:
    try:
        reply = http.post(path, json=body)
    except httpx.TransportError as error:
        return type(error).__name__
    return reply.status_code if reply.is_success else f"{path}: {reply.text}"


def send_costly(url: str, deadline: float) -> dict[str, Counter]:
    kinds = itertools.cycle(costly_traffic.KINDS)
    statuses = defaultdict(Counter)

    def send_until_deadline(_: int) -> None:
        while time.time() < deadline:
            kind = next(kinds)
            statuses[kind.__name__].update(kind(http) or ["held"])

    with new_client(url) as http, ThreadPoolExecutor(COSTLY_CLIENTS) as pool:
        list(pool.map(send_until_deadline, range(COSTLY_CLIENTS)))
    return statuses


def run_round(url: str, seconds: float, passages: list[str]) -> tuple[list[float], Counter, dict]:
    """Each kind of client has its own process, so that none delays another's clock."""
    deadline = time.time() + seconds
    with ProcessPoolExecutor(3) as pool:
        health = pool.submit(probe_health, url, deadline)
        ordinary = pool.submit(send_ordinary, url, deadline, passages)
        costly = pool.submit(send_costly, url, deadline)
        return health.result(), ordinary.result(), costly.result()


def main(corpus: Path, minutes: float, rounds: int) -> bool:
    passages = [document.text for document in itertools.islice(read_documents(corpus), 2000)]
    is_sound = True
    with serve(capped=True) as (process, http):
        costly_traffic.prepare(http)
        print(f"Resident memory at the start: {resident_mb(process.pid):.0f} MB", flush=True)
        for _ in range(rounds):
            latencies, ordinary, costly = run_round(
                str(http.base_url), 60 * minutes / rounds, passages
            )
            time.sleep(REST_SECONDS)
            print({kind: dict(statuses) for kind, statuses in costly.items()})
            print(
                f"Ordinary requests: {dict(ordinary)}. "
                f"The slowest of {len(latencies)} health checks: {max(latencies):.2f} s. "
                f"Memory: {resident_mb(process.pid):.0f} MB, "
                f"at most {resident_mb(process.pid, peak=True):.0f} MB.",
                flush=True,
            )
            has_500 = any(500 in statuses for statuses in costly.values())
            is_sound &= set(ordinary) <= {200, 202} and max(latencies) < 1 and not has_500
    return is_sound


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("passages", type=Path, help="a file or folder that galvan index can read")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rounds", type=int, default=5, help="how often to rest and read memory")
    args = parser.parse_args()
    sys.exit(0 if main(args.passages, args.minutes, args.rounds) else 1)
