"""The client for asyncio. It carries out the same plans as the one that blocks."""

from asyncio import sleep, to_thread
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import closing
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from galvan_client import collections, jobs, models
from galvan_client.batches import END
from galvan_client.collections import Place
from galvan_client.requests import RETRIES, TIMEOUT, Plan, Send, Server, Step
from galvan_client.results import Document

P = ParamSpec("P")
T = TypeVar("T")


def _method(
    plan: Callable[Concatenate[Any, P], Plan[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(plan)
    async def method(
        self: "AsyncClient | AsyncCollection", /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await _run(plan(self._subject, *args, **kwargs), self._http)

    return method


async def _run(plan: Plan[T], http: httpx.AsyncClient) -> T:
    with closing(plan):
        try:
            step = next(plan)
            while True:
                try:
                    outcome = await _do(step, http)
                except Exception as error:
                    step = plan.throw(error)
                else:
                    step = plan.send(outcome)
        except StopIteration as end:
            result: T = end.value
            return result


async def _do(step: Step, http: httpx.AsyncClient) -> object:
    if isinstance(step, Send):
        given = step.content
        content = _off_the_loop(given) if isinstance(given, Iterator) else given
        return await http.request(content=content, **step.options)
    return await (anext(step, END) if isinstance(step, AsyncIterator) else sleep(step))


async def _off_the_loop(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await to_thread(next, chunks, b""):
        yield chunk


class AsyncCollection:
    """`Collection`, awaited."""

    def __init__(self, place: Place, http: httpx.AsyncClient) -> None:
        self.name, self._subject, self._http = place.name, place, http

    create = _method(collections.create)
    describe = _method(collections.describe)
    drop = _method(collections.drop)
    upsert = _method(collections.upsert)
    get = _method(collections.get)
    page = _method(collections.page)
    patch = _method(collections.patch)
    delete = _method(collections.delete)
    search = _method(collections.search)
    upload = _method(jobs.upload)
    reindex = _method(jobs.reindex)
    jobs = _method(jobs.of_collection)

    async def documents(self) -> AsyncIterator[Document]:
        """Every document, in the order first stored."""
        after: int | None = 0
        while after is not None:
            page = await self.page(after=after)
            for document in page.documents:
                yield document
            after = page.next


class AsyncClient:
    """`Client`, awaited. Any number of tasks on one event loop may use one."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = TIMEOUT,
        retries: int = RETRIES,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._subject = Server(url, api_key, timeout, retries)
        self.url, self._http = self._subject.url, http or httpx.AsyncClient()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    def collection(self, name: str) -> AsyncCollection:
        """Sends nothing."""
        return AsyncCollection(Place(self._subject, name), self._http)

    embed = _method(models.embed)
    token_embeddings = _method(models.token_embeddings)
    rerank = _method(models.rerank)
    classify = _method(models.classify)
    tag = _method(models.tag)
    answer = _method(models.answer)
    models = _method(models.models)
    collections = _method(collections.collections)
    job = _method(jobs.get)
    wait = _method(jobs.wait)
    cancel = _method(jobs.cancel)
    jobs = _method(jobs.of_server)
