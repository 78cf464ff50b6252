"""Lets one test drive the sync client and the async one."""

import asyncio
import inspect
from contextlib import contextmanager

import httpx

from galvan_client import AsyncClient, AsyncCollection, Client

KINDS = ["sync", "async"]


class Awaited:
    """Wraps an async client or collection, so that calling a method also awaits it."""

    def __init__(self, inner, run):
        self._inner = inner
        self._run = run

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self._inner, name)(*args, **kwargs)
            if isinstance(result, AsyncCollection):
                return Awaited(result, self._run)
            if inspect.isasyncgen(result):
                return self._run(_to_list(result))
            return self._run(result)

        return call


async def _to_list(items):
    return [item async for item in items]


@contextmanager
def connected(kind, url, **options):
    # These tests use plain HTTP, and loading certificates would take longer than a test.
    http_options = {"verify": False, "trust_env": False}
    if kind == "sync":
        with Client(str(url), http=httpx.Client(**http_options), **options) as client:
            yield client
        return
    with asyncio.Runner() as runner:
        client = AsyncClient(str(url), http=httpx.AsyncClient(**http_options), **options)
        yield Awaited(client, runner.run)
        runner.run(client.close())
