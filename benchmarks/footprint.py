"""Measure a server's start-up time, and its peak memory after every shape of request.

python benchmarks/footprint.py PASSAGES http://127.0.0.1:8000/v1 "galvan serve --data scratch"

The command is started once in each round. The server is ready when it has both embedded and
reranked. Resident memory counts a file once for each time that it is mapped.
"""

import asyncio
import shlex
import socket
import subprocess
import time
from statistics import median
from urllib.parse import urlsplit

import aiohttp
from harness import resident_mb
from traffic import SHAPES, RequestShape, TextPool, connect, send_all, speed_parser

PROBES = [RequestShape(sentences=1), RequestShape(sentences=1, rerank=True)]


def is_listening(url: str) -> bool:
    parts = urlsplit(url)
    with socket.socket() as probe:
        return probe.connect_ex((parts.hostname, parts.port or 80)) == 0


async def wait_until_ready(session, url: str, process, pool: TextPool) -> None:
    requests = [pool.request(shape) for shape in PROBES]
    while process.poll() is None:
        try:
            await send_all(session, url, requests, clients=1)
            return
        except aiohttp.ClientConnectionError:
            await asyncio.sleep(0.02)
    raise SystemExit(f"The server ended with status {process.returncode}.")


async def main(args) -> None:
    pool = TextPool(args)
    if is_listening(args.url):
        raise SystemExit(f"Something already answers at {args.url}. Stop it first.")
    start_up_times = []
    for round_number in range(1, args.rounds + 1):
        start = time.perf_counter()
        with subprocess.Popen(shlex.split(args.command)) as process:
            try:
                async with connect() as session:
                    await asyncio.wait_for(wait_until_ready(session, args.url, process, pool), 600)
                    start_up_times.append(time.perf_counter() - start)
                    if round_number == args.rounds:
                        for shape in SHAPES.values():
                            await send_all(session, args.url, pool.requests(shape), shape.clients)
                peak_mb = resident_mb(process.pid, peak=True)
            finally:
                process.terminate()
    print(f"ready in {median(start_up_times):.1f} s, peak memory {peak_mb:.0f} MB")


if __name__ == "__main__":
    parser = speed_parser(__doc__)
    parser.add_argument("url")
    parser.add_argument("command", help="the command of a server that runs in one process")
    asyncio.run(main(parser.parse_args()))
