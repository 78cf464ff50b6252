"""Lets one test drive the sync client and the async one."""

import asyncio
import inspect
from contextlib import contextmanager

import httpx

from galvan_client import AsyncClient, AsyncCollection, Client

KINDS = ["sync", "async"]


class Awaited:
    """An async client or collection whose methods are run to their end."""

    def __init__(self, inner, run):
        self._inner, self._run = inner, run

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self._inner, name)(*args, **kwargs)
            if isinstance(result, AsyncCollection):
                return Awaited(result, self._run)
            return self._run(_listed(result) if inspect.isasyncgen(result) else result)

        return call


async def _listed(items):
    return [item async for item in items]


@contextmanager
def connected(kind, url, **options):
    plain = {"verify": False, "trust_env": False}  # loading certificates takes longer than a test
    if kind == "sync":
        with Client(str(url), http=httpx.Client(**plain), **options) as client:
            yield client
        return
    with asyncio.Runner() as runner:
        client = AsyncClient(str(url), http=httpx.AsyncClient(**plain), **options)
        yield Awaited(client, runner.run)
        runner.run(client.close())
