"""Real text for the speed benchmarks, the shapes of request made from it, and their client."""

import argparse
import asyncio
import random
import re
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from galvan import defaults
from galvan.data.documents import with_title
from galvan.data.readers import read_documents, read_lines


class Supply:
    """Hands out each text once, so that no cache can answer from within a run."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._chance = random.Random(args.seed)
        passages = {with_title(one.title, one.text) for one in read_documents(args.passages)}
        if args.sentences:
            sentences = {line.strip() for _, line in read_lines(args.sentences)}
        else:
            sentences = {part for text in passages for part in re.split(r"(?<=[.?!])\s+", text)}
        self._left = {"passages": sorted(passages), "sentences": sorted(sentences - {""})}
        for texts in self._left.values():
            self._chance.shuffle(texts)

    def draw(self, **counts: int) -> list[str]:
        drawn = []
        for kind, count in counts.items():
            if count > len(left := self._left[kind]):
                raise SystemExit(f"There are too few {kind} to send each once. Try fewer --rounds.")
            drawn += [left.pop() for _ in range(count)]
        self._chance.shuffle(drawn)
        return drawn


@dataclass(frozen=True)
class Shape:
    clients: int
    requests: int
    """In one round, from all the clients together."""
    passages: int = 0
    sentences: int = 0
    rerank: bool = False

    @property
    def texts(self) -> int:
        return self.passages + self.sentences

    def request(self, supply: Supply, args: argparse.Namespace) -> dict:
        texts = supply.draw(passages=self.passages, sentences=self.sentences)
        if self.rerank:
            (query,) = supply.draw(sentences=1)
            return {"model": args.reranker, "query": query, "documents": texts}
        return {"model": args.embedder, "input": texts, "encoding_format": "base64"}


SHAPES = {
    "passages": Shape(clients=4, requests=4, passages=32),
    "sentences": Shape(clients=4, requests=24, sentences=32),
    "mixed": Shape(clients=4, requests=8, passages=4, sentences=28),
    "queries": Shape(clients=32, requests=512, sentences=1),
    "lone": Shape(clients=1, requests=100, sentences=1),
    "rerank": Shape(clients=1, requests=3, passages=20, rerank=True),
}


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("passages", type=Path, help="a file or folder that galvan index can read")
    parser.add_argument("--sentences", type=Path, help="one a line; by default the passages' own")
    parser.add_argument("--embedder", default=defaults.EMBEDDER)
    parser.add_argument("--reranker", default=defaults.RERANKER)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    return parser


def in_turn(contenders: dict, round_: int) -> list[tuple]:
    """Another goes first in each round."""
    pairs, first = list(contenders.items()), round_ % len(contenders)
    return pairs[first:] + pairs[:first]


def connect(key: str | None = None) -> aiohttp.ClientSession:
    """Not httpx, whose own work would take a large share of the cores that are being measured."""
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0))


async def ask(session: aiohttp.ClientSession, base: str, request: dict) -> float:
    """The seconds until a whole, valid reply."""
    reranks = "documents" in request
    route, sent, got = (
        ("rerank", "documents", "results") if reranks else ("embeddings", "input", "data")
    )
    began = time.perf_counter()
    async with session.post(f"{base.rstrip('/')}/{route}", json=request) as reply:
        if reply.status != 200 or len((await reply.json())[got]) != len(request[sent]):
            raise SystemExit(f"{reply.url} gave {reply.status}: {(await reply.text())[:200]!r}")
    return time.perf_counter() - began


async def drain(session: aiohttp.ClientSession, base: str, requests, clients: int) -> list[float]:
    """Each client sends the next request as soon as it has an answer. Returns the latencies."""
    waiting, latencies = iter(requests), []

    async def client() -> None:
        for request in waiting:
            latencies.append(await ask(session, base, request))

    await asyncio.gather(*(client() for _ in range(clients)))
    return latencies
