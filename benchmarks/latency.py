"""A lone query's latency while bulk requests or an indexing job fill the server, and their loss.

python benchmarks/latency.py PASSAGES [--precision int8] [--pause 0.1]

The aim for the median is a query's idle time plus that of one longest passage on one core, since a
query mostly waits only for a worker to finish its batch.
"""

import asyncio
import json
import time
from statistics import median, quantiles

from harness import serve
from traffic import SHAPES, Supply, arguments, ask, connect, drain

from galvan import Engine, EngineSettings
from galvan_export.options import ExportOptions

BULK, QUERY, REQUESTS = SHAPES["passages"], SHAPES["lone"], 8


def longest_passage(supply: Supply, args) -> float:
    with Engine(settings=EngineSettings(workers=1)) as engine:
        engine.load(args.embedder, options=ExportOptions(precision=args.precision))
        times = []
        for _ in range(20):
            text, began = " ".join(supply.draw(passages=3)), time.perf_counter()
            engine.embedder().embed([text])
            times.append(time.perf_counter() - began)
    return median(times)


class Trial:
    def __init__(self, session, base: str, supply: Supply, args) -> None:
        self.session, self.base, self.supply, self.args = session, base, supply, args

    async def bulk(self, requests: list[dict]) -> None:
        await drain(self.session, self.base, requests, BULK.clients)

    async def job(self, requests: list[dict]) -> None:
        rows = "\n".join(json.dumps({"text": text}) for one in requests for text in one["input"])
        name = f"c{time.time_ns()}"
        await self.json("PUT", f"collections/{name}", json={"chunking": False})
        job = await self.json("POST", f"collections/{name}/jobs?filename=rows.jsonl", data=rows)
        while job["state"] in ("queued", "running"):
            await asyncio.sleep(0.1)
            job = await self.json("GET", f"jobs/{job['id']}")
        if job["state"] != "done":
            raise SystemExit(f"The job ended as {job}.")

    async def json(self, method: str, path: str, **body) -> dict:
        url = f"{self.base}/{path}"
        async with self.session.request(method, url, raise_for_status=True, **body) as reply:
            return await reply.json()

    async def queries_during(self, work) -> list[float]:
        task, latencies = asyncio.ensure_future(work), []
        while not (await asyncio.wait([task], timeout=self.args.pause))[0]:
            request = QUERY.request(self.supply, self.args)
            latencies.append(await ask(self.session, self.base, request))
        task.result()
        return latencies

    async def compare(self, work) -> tuple[list[float], float]:
        """The queries' latencies, and the share of its rate that the work keeps."""
        latencies, shares = [], []
        for _ in range(self.args.rounds):
            requests = [BULK.request(self.supply, self.args) for _ in range(REQUESTS)]
            began = time.perf_counter()
            await work(requests)
            between = time.perf_counter()
            latencies += await self.queries_during(work(requests))
            shares.append((between - began) / (time.perf_counter() - between))
        return latencies, median(shares)


async def measure(base: str, supply: Supply, longest: float, args) -> None:
    async with connect() as session:
        trial = Trial(session, base, supply, args)
        idle = median(await trial.queries_during(asyncio.sleep(50 * args.pause)))
        print(f"idle {1000 * idle:.1f} ms, aim {1000 * (idle + longest):.1f} ms", flush=True)
        for work in (trial.bulk, trial.job):
            latencies, share = await trial.compare(work)
            middle, slow = 1000 * median(latencies), 1000 * quantiles(latencies, n=20)[-1]
            print(f"{work.__name__}: median {middle:.1f} ms, 95% within {slow:.1f} ms")
            print(f"  it keeps {share:.0%} of its rate")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--pause", type=float, default=0.1, help="seconds between queries")
    args = parser.parse_args()
    supply = Supply(args)
    longest = longest_passage(supply, args)
    flags = f"--model={args.embedder}", f"--precision={args.precision}", "--cache-mb=0"
    with serve(*flags) as (_, http):
        asyncio.run(measure(str(http.base_url.join("/v1")), supply, longest, args))
