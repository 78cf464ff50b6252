"""A server's time to start, and its peak memory after every shape of request.

python benchmarks/footprint.py PASSAGES http://127.0.0.1:8000/v1 "galvan serve --data scratch"

The command is started once for each round, and is ready when it has both embedded and reranked.
Resident memory counts a mapped file once for each time that it is mapped.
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
from traffic import SHAPES, Shape, Supply, arguments, connect, drain

FIRST = Shape(1, 1, sentences=1), Shape(1, 1, sentences=1, rerank=True)


async def until_ready(session, process, supply: Supply, args) -> None:
    requests = [shape.request(supply, args) for shape in FIRST]
    while process.poll() is None:
        try:
            await drain(session, args.url, requests, 1)
            return
        except aiohttp.ClientConnectionError:
            await asyncio.sleep(0.02)
    raise SystemExit(f"The server ended with status {process.returncode}.")


async def main(args) -> None:
    supply, starts, url = Supply(args), [], urlsplit(args.url)
    with socket.socket() as probe:
        if probe.connect_ex((url.hostname, url.port or 80)) == 0:
            raise SystemExit(f"Something already answers at {args.url}. Stop it first.")
    for turn in range(1, args.rounds + 1):
        began = time.perf_counter()
        with subprocess.Popen(shlex.split(args.command)) as process:
            try:
                async with connect() as session:
                    await asyncio.wait_for(until_ready(session, process, supply, args), 600)
                    starts.append(time.perf_counter() - began)
                    for shape in SHAPES.values() if turn == args.rounds else ():
                        requests = [shape.request(supply, args) for _ in range(shape.requests)]
                        await drain(session, args.url, requests, shape.clients)
                peak = resident_mb(process.pid, peak=True)
            finally:
                process.terminate()
    print(f"ready in {median(starts):.1f} s, peak memory {peak:.0f} MB")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("url")
    parser.add_argument("command", help="a server that stays in one process")
    asyncio.run(main(parser.parse_args()))
