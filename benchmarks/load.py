"""Measure the throughput of running servers over HTTP, on your own text.

python benchmarks/load.py PASSAGES galvan=http://localhost:8000/v1 [other=URL...] [--chart FILE]

Under each URL, /embeddings must speak OpenAI's protocol and /rerank Cohere's. Give the servers the
same models and length limits, and restart them between runs to empty their caches.

In every round the servers get the same requests, one server at a time. A ratio is the first
server's speed over another's. It is taken within each round, since a shared machine's speed drifts.

GALVAN_API_KEY is sent to the first server only.
"""

import asyncio
import os
import re
import time
from pathlib import Path
from statistics import median
from urllib.parse import urljoin

from traffic import SHAPES, RequestShape, TextPool, connect, rotated, send_all, speed_parser

CACHE_HITS_METRIC = re.compile(r'galvan_inputs_total\{source="cached"\} (\S+)')


async def cache_hits(session, base_url: str) -> float:
    """Only Galvan reports its cache hits. For another server this returns 0."""
    async with session.get(urljoin(base_url, "/metrics")) as reply:
        metrics = await reply.text()
    return sum(float(count) for count in CACHE_HITS_METRIC.findall(metrics))


async def run_round(base_url: str, api_key: str | None, requests: list[dict], shape: RequestShape):
    """Return the texts a second, and each request's latency."""
    texts = len(requests) * shape.texts
    async with connect(api_key) as session:
        hits_before = await cache_hits(session, base_url)
        start = time.perf_counter()
        latencies = await send_all(session, base_url, requests, shape.clients)
        rate = texts / (time.perf_counter() - start)
        hits_after = await cache_hits(session, base_url)
    # A few hits are expected, from texts that differ only in what the tokenizer ignores.
    if hits_after - hits_before > 2 + texts / 50:
        raise SystemExit(f"{base_url} answered from its cache. Restart it, or use --cache-mb 0.")
    return rate, latencies


async def compare(servers: dict[str, str], shape: RequestShape, pool: TextPool, rounds: int):
    """Return each server's rate in every round, and its latency for every request."""
    first_server = next(iter(servers))
    api_keys = {first_server: os.environ.get("GALVAN_API_KEY")}
    warm_up = [pool.request(shape)]
    for name, base_url in servers.items():
        await run_round(base_url, api_keys.get(name), warm_up, shape)

    rates = {name: [] for name in servers}
    latencies = {name: [] for name in servers}
    for round_number in range(rounds):
        requests = pool.requests(shape)
        for name, base_url in rotated(servers, round_number):
            rate, round_latencies = await run_round(base_url, api_keys.get(name), requests, shape)
            rates[name].append(rate)
            latencies[name] += round_latencies
    return rates, latencies


def print_rows(shape: str, rates: dict[str, list], latencies: dict[str, list]) -> None:
    first_rates = next(iter(rates.values()))
    for name, server_rates in rates.items():
        ratio = median(first / rate for first, rate in zip(first_rates, server_rates, strict=True))
        rate = median(server_rates)
        milliseconds = 1000 * median(latencies[name])
        print(f"| {shape} | {name} | {rate:.1f} | {milliseconds:.1f} | {ratio:.2f} |", flush=True)


def draw_chart(median_rates: dict[str, dict[str, float]], path: Path) -> None:
    """Each shape of request gets its own panel, since their rates differ tenfold."""
    from matplotlib.figure import Figure

    server_count = len(next(iter(median_rates.values())))
    height = len(median_rates) * (0.3 + 0.2 * server_count)
    figure = Figure((7, height), layout="constrained")
    figure.supxlabel("texts a second, each group on its own scale", fontsize=10)
    panels = figure.subplots(len(median_rates), squeeze=False)[:, 0]
    for axes, (shape, rates) in zip(panels, median_rates.items(), strict=True):
        colours = ["tab:blue" if name.lower().startswith("galvan") else "silver" for name in rates]
        bars = axes.barh(list(rates), list(rates.values()), color=colours)
        axes.bar_label(bars, fmt=" %.0f")
        axes.set(xticks=[], frame_on=False, xmargin=0.08)
        axes.set_title(shape, loc="left", fontsize=10, fontweight="bold", pad=2)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = speed_parser(__doc__)
    parser.add_argument("servers", nargs="+", metavar="NAME=URL")
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--chart", type=Path, help="a PNG or SVG file to draw")
    args = parser.parse_args()
    if not all("=http" in server for server in args.servers):
        parser.error("give each server as NAME=URL, such as galvan=http://localhost:8000/v1")
    servers = dict(server.split("=", 1) for server in args.servers)
    pool = TextPool(args)

    print("| Requests | Server | Texts a second | Median ms | Ratio |")
    print("|---|---|---|---|---|")
    median_rates = {}
    for shape in args.only:
        rates, latencies = asyncio.run(compare(servers, SHAPES[shape], pool, args.rounds))
        print_rows(shape, rates, latencies)
        median_rates[shape] = {name: median(rates[name]) for name in servers}
    if args.chart:
        draw_chart(median_rates, args.chart)


if __name__ == "__main__":
    main()
