"""Texts a second over HTTP, for your own text and any servers that are running.

python benchmarks/load.py PASSAGES galvan=http://localhost:8000/v1 [other=URL...] [--chart FILE]

Under each URL, /embeddings must speak OpenAI's protocol and /rerank Cohere's. Give the servers the
same models and length limits, and restart them between runs, since a cache would hold the last one.
In every round they get the same requests, one server at a time. A ratio is the first server's speed
over another's, taken within each round, since a shared machine's speed drifts.

GALVAN_API_KEY is sent to the first server only.
"""

import asyncio
import os
import re
import time
from pathlib import Path
from statistics import median
from urllib.parse import urljoin

from traffic import SHAPES, Shape, Supply, arguments, connect, drain, in_turn

CACHED = re.compile(r'galvan_inputs_total\{source="cached"\} (\S+)')


async def cache_hits(session, base: str) -> float:
    """Only Galvan tells."""
    async with session.get(urljoin(base, "/metrics")) as reply:
        return sum(map(float, CACHED.findall(await reply.text())))


async def run(base: str, key: str | None, requests: list[dict], shape: Shape):
    """Texts a second, and each request's latency."""
    texts = len(requests) * shape.texts
    async with connect(key) as session:
        hits, began = await cache_hits(session, base), time.perf_counter()
        latencies = await drain(session, base, requests, shape.clients)
        rate = texts / (time.perf_counter() - began)
        # A few texts may differ only in what the tokenizer ignores.
        if await cache_hits(session, base) - hits > 2 + texts / 50:
            raise SystemExit(f"{base} answered from its cache. Restart it, or use --cache-mb 0.")
    return rate, latencies


async def race(shape: Shape, servers: dict[str, str], supply: Supply, args):
    """For each server, every round's rate, and every request's latency."""
    rates, latencies = {name: [] for name in servers}, {name: [] for name in servers}
    keys = {next(iter(servers)): os.environ.get("GALVAN_API_KEY")}
    warm_up = [shape.request(supply, args)]
    for name, base in servers.items():
        await run(base, keys.get(name), warm_up, shape)
    for round_ in range(args.rounds):
        requests = [shape.request(supply, args) for _ in range(shape.requests)]
        for name, base in in_turn(servers, round_):
            rate, seen = await run(base, keys.get(name), requests, shape)
            rates[name].append(rate)
            latencies[name] += seen
    return rates, latencies


def draw(results: dict[str, dict[str, float]], path: Path) -> None:
    """A panel for each shape, since their rates differ tenfold."""
    from matplotlib.figure import Figure

    servers = len(next(iter(results.values())))
    figure = Figure((7, len(results) * (0.3 + 0.2 * servers)), layout="constrained")
    figure.supxlabel("texts a second, each group on its own scale", fontsize=10)
    panels = figure.subplots(len(results), squeeze=False)[:, 0]
    for axes, (shape, rates) in zip(panels, results.items(), strict=True):
        colours = ["tab:blue" if name.lower().startswith("galvan") else "silver" for name in rates]
        axes.bar_label(axes.barh(*zip(*rates.items(), strict=True), color=colours), fmt=" %.0f")
        axes.set(xticks=[], frame_on=False, xmargin=0.08)
        axes.set_title(shape, loc="left", fontsize=10, fontweight="bold", pad=2)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("servers", nargs="+", metavar="NAME=URL")
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--chart", type=Path, help="a PNG or SVG file to draw")
    args = parser.parse_args()
    if not all("=http" in server for server in args.servers):
        parser.error("give each server as NAME=URL, such as galvan=http://localhost:8000/v1")
    servers, supply, results = dict(one.split("=", 1) for one in args.servers), Supply(args), {}
    print("| Requests | Server | Texts a second | Median ms | Ratio |\n" + "|---" * 5 + "|")
    for shape in args.only:
        rates, latencies = asyncio.run(race(SHAPES[shape], servers, supply, args))
        results[shape] = {name: median(rounds) for name, rounds in rates.items()}
        leader = next(iter(rates.values()))
        for name, rounds in rates.items():
            ratio = median(ours / theirs for ours, theirs in zip(leader, rounds, strict=True))
            figures = f"{median(rounds):.1f} | {1000 * median(latencies[name]):.1f} | {ratio:.2f}"
            print(f"| {shape} | {name} | {figures} |", flush=True)
    if args.chart:
        draw(results, args.chart)


if __name__ == "__main__":
    main()
