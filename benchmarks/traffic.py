"""What the speed benchmarks share: real text, the shapes of request, and a load generator."""

import argparse
import asyncio
import random
import re
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from harness import argument_parser, full_text

from galvan import defaults
from galvan.indexing.readers import read_documents, read_lines


@dataclass(frozen=True, kw_only=True)
class RequestShape:
    clients: int = 1
    requests: int = 1
    """The number of requests in one round, from all the clients together."""
    passages: int = 0
    sentences: int = 0
    rerank: bool = False

    @property
    def texts(self) -> int:
        return self.passages + self.sentences


SHAPES = {
    "passages": RequestShape(clients=4, requests=4, passages=32),
    "sentences": RequestShape(clients=4, requests=24, sentences=32),
    "mixed": RequestShape(clients=4, requests=8, passages=4, sentences=28),
    "queries": RequestShape(clients=32, requests=512, sentences=1),
    "lone": RequestShape(clients=1, requests=100, sentences=1),
    "rerank": RequestShape(clients=1, requests=3, passages=20, rerank=True),
}


class TextPool:
    """Hands out each text only once, so that no cache can answer within a run."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._embedder = args.embedder
        self._reranker = args.reranker
        self._random = random.Random(args.seed)
        passages = {full_text(document) for document in read_documents(args.passages)}
        if args.sentences:
            sentences = {line.strip() for _, line in read_lines(args.sentences)}
        else:
            sentences = {part for text in passages for part in re.split(r"(?<=[.?!])\s+", text)}
        self._unused = {"passages": sorted(passages), "sentences": sorted(sentences - {""})}
        for texts in self._unused.values():
            self._random.shuffle(texts)

    def take(self, *, passages: int = 0, sentences: int = 0) -> list[str]:
        texts = self._pop("passages", passages) + self._pop("sentences", sentences)
        self._random.shuffle(texts)
        return texts

    def _pop(self, kind: str, count: int) -> list[str]:
        unused = self._unused[kind]
        if count > len(unused):
            raise SystemExit(f"There are too few {kind} to send each once. Try fewer --rounds.")
        return [unused.pop() for _ in range(count)]

    def request(self, shape: RequestShape) -> dict:
        """Return the body of one request."""
        texts = self.take(passages=shape.passages, sentences=shape.sentences)
        if shape.rerank:
            (query,) = self.take(sentences=1)
            return {"model": self._reranker, "query": query, "documents": texts}
        return {"model": self._embedder, "input": texts, "encoding_format": "base64"}

    def requests(self, shape: RequestShape) -> list[dict]:
        """Return the bodies of one round's requests."""
        return [self.request(shape) for _ in range(shape.requests)]


def speed_parser(description: str) -> argparse.ArgumentParser:
    parser = argument_parser(description)
    parser.add_argument("passages", type=Path, help="a file or folder that galvan index can read")
    parser.add_argument(
        "--sentences", type=Path, help="a file of one sentence a line (default: split the passages)"
    )
    parser.add_argument("--embedder", default=defaults.EMBEDDER)
    parser.add_argument("--reranker", default=defaults.RERANKER)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    return parser


def rotated(contenders: dict, round_number: int) -> list[tuple]:
    """Return the items in an order that puts a different one first in each round."""
    items = list(contenders.items())
    first = round_number % len(items)
    return items[first:] + items[:first]


def connect(api_key: str | None = None) -> aiohttp.ClientSession:
    # httpx would take a large share of the cores that are being measured.
    headers = {"authorization": f"Bearer {api_key}"} if api_key else {}
    return aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0))


async def send(session: aiohttp.ClientSession, base_url: str, request: dict) -> float:
    """Send a request, check that the reply is complete, and return its latency in seconds."""
    if "documents" in request:
        route = "rerank"
        texts = request["documents"]
        reply_field = "results"
    else:
        route = "embeddings"
        texts = request["input"]
        reply_field = "data"
    start = time.perf_counter()
    async with session.post(f"{base_url.rstrip('/')}/{route}", json=request) as reply:
        content = await reply.json() if reply.status == 200 else None
        if content is None or len(content[reply_field]) != len(texts):
            text = await reply.text()
            raise SystemExit(f"{reply.url} gave {reply.status}: {text[:200]!r}")
    return time.perf_counter() - start


async def send_all(
    session: aiohttp.ClientSession, base_url: str, requests: list[dict], clients: int
) -> list[float]:
    """Have each client send the next request as soon as it has a reply. Return the latencies."""
    waiting = iter(requests)
    latencies = []

    async def client() -> None:
        for request in waiting:
            latencies.append(await send(session, base_url, request))

    await asyncio.gather(*(client() for _ in range(clients)))
    return latencies
