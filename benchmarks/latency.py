"""Measure a query's latency while bulk requests or an indexing job keep the server busy.

python benchmarks/latency.py PASSAGES [--precision int8] [--pause 0.1]

It also reports how much of its throughput the other work keeps. The target for the median latency
is the idle latency plus the time of one full-length passage on one core, since a query should wait
only for a worker to finish its batch.
"""

import asyncio
import json
import time
from dataclasses import replace
from statistics import median, quantiles

from harness import serve
from traffic import SHAPES, TextPool, connect, send, send_all, speed_parser

from galvan import Engine, EngineSettings, ExportOptions

BULK = replace(SHAPES["passages"], requests=8)
QUERY = SHAPES["lone"]


def full_passage_seconds(pool: TextPool, args) -> float:
    with Engine(settings=EngineSettings(workers=1)) as engine:
        engine.load(args.embedder, options=ExportOptions(precision=args.precision))
        times = []
        for _ in range(20):
            text = " ".join(pool.take(passages=3))
            start = time.perf_counter()
            engine.embedder().embed([text])
            times.append(time.perf_counter() - start)
    return median(times)


async def run_bulk(session, base_url: str, requests: list[dict]) -> None:
    await send_all(session, base_url, requests, BULK.clients)


async def run_job(session, base_url: str, requests: list[dict]) -> None:
    """Index the requests' texts in a new collection, and wait for the job to end."""

    async def call(method: str, path: str, **body) -> dict:
        url = f"{base_url}/{path}"
        async with session.request(method, url, raise_for_status=True, **body) as reply:
            return await reply.json()

    texts = [text for request in requests for text in request["input"]]
    rows = "\n".join(json.dumps({"text": text}) for text in texts)
    collection = f"collections/c{time.time_ns()}"
    await call("PUT", collection, json={"chunking": False})
    job = await call("POST", f"{collection}/jobs?filename=rows.jsonl", data=rows)
    while job["state"] in ("queued", "running"):
        await asyncio.sleep(0.1)
        job = await call("GET", f"jobs/{job['id']}")
    if job["state"] != "done":
        raise SystemExit(f"The job ended as {job}.")


async def query_during(work, session, base_url: str, pool: TextPool, pause: float) -> list[float]:
    """Send queries, with a pause after each reply, until `work` ends. Return their latencies."""
    task = asyncio.create_task(work)
    latencies = []
    while True:
        await asyncio.wait([task], timeout=pause)
        if task.done():
            task.result()  # This raises if the work failed.
            return latencies
        latencies.append(await send(session, base_url, pool.request(QUERY)))


async def measure_under_load(name: str, run, session, base_url: str, pool: TextPool, args) -> None:
    """Run the same work twice in each round: first alone, and then beside queries."""
    latencies = []
    shares = []
    for _ in range(args.rounds):
        requests = pool.requests(BULK)
        start = time.perf_counter()
        await run(session, base_url, requests)
        seconds_alone = time.perf_counter() - start

        start = time.perf_counter()
        work = run(session, base_url, requests)
        latencies += await query_during(work, session, base_url, pool, args.pause)
        shares.append(seconds_alone / (time.perf_counter() - start))
    median_ms = 1000 * median(latencies)
    p95_ms = 1000 * quantiles(latencies, n=20)[-1]
    print(f"{name}: median {median_ms:.1f} ms, 95% within {p95_ms:.1f} ms")
    print(f"  it keeps {median(shares):.0%} of its rate")


async def measure(base_url: str, pool: TextPool, passage_seconds: float, args) -> None:
    async with connect() as session:
        no_work = asyncio.sleep(50 * args.pause)
        idle = median(await query_during(no_work, session, base_url, pool, args.pause))
        target = idle + passage_seconds
        print(f"idle {1000 * idle:.1f} ms, target {1000 * target:.1f} ms", flush=True)
        await measure_under_load("bulk", run_bulk, session, base_url, pool, args)
        await measure_under_load("job", run_job, session, base_url, pool, args)


def main() -> None:
    parser = speed_parser(__doc__)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--pause", type=float, default=0.1, help="seconds between queries")
    args = parser.parse_args()
    pool = TextPool(args)
    passage_seconds = full_passage_seconds(pool, args)
    flags = [f"--model={args.embedder}", f"--precision={args.precision}", "--cache-mb=0"]
    with serve(*flags) as (_, http):
        base_url = str(http.base_url.join("/v1"))
        asyncio.run(measure(base_url, pool, passage_seconds, args))


if __name__ == "__main__":
    main()
