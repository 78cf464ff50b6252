"""The client that blocks. It only carries out plans."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import wraps
from time import sleep
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from galvan_client import collections, jobs, models
from galvan_client.collections import Place
from galvan_client.errors import InvalidInputError
from galvan_client.requests import RETRIES, TIMEOUT, Plan, Send, Server, Step
from galvan_client.results import Document

P = ParamSpec("P")
T = TypeVar("T")


def _method(plan: Callable[Concatenate[Any, P], Plan[T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(plan)
    def method(self: "Client | Collection", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(plan(self._subject, *args, **kwargs), self._http)

    return method


def _run(plan: Plan[T], http: httpx.Client) -> T:
    with closing(plan):
        try:
            step = next(plan)
            while True:
                try:
                    outcome = _do(step, http)
                except Exception as error:
                    step = plan.throw(error)
                else:
                    step = plan.send(outcome)
        except StopIteration as end:
            result: T = end.value
            return result


def _do(step: Step, http: httpx.Client) -> object:
    if isinstance(step, Send):
        return http.request(content=step.content, **step.options)
    if isinstance(step, float):
        sleep(step)
        return None
    raise InvalidInputError("An async iterable needs AsyncClient.")


class Collection:
    """One collection on a server, which need not exist yet."""

    def __init__(self, place: Place, http: httpx.Client) -> None:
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

    def documents(self) -> Iterator[Document]:
        """Every document, in the order first stored."""
        after: int | None = 0
        while after is not None:
            page = self.page(after=after)
            yield from page.documents
            after = page.next


class Client:
    """Any number of threads may use one. `url` and `api_key` default to their GALVAN_* variables.

    For a proxy or certificates of your own, pass an httpx client as `http`. It is closed with this.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = TIMEOUT,
        retries: int = RETRIES,
        http: httpx.Client | None = None,
    ) -> None:
        self._subject, self._http = Server(url, api_key, timeout, retries), http or httpx.Client()
        self.url = self._subject.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def collection(self, name: str) -> Collection:
        """Sends nothing."""
        return Collection(Place(self._subject, name), self._http)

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
