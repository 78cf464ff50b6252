"""The one request layer: what is sent, when it is sent again, and what a reply means.

Nothing here waits or touches a socket. An operation is a plan: a generator that yields steps, and
is sent each one's outcome by the sync client or by the async one.
"""

import os
import random
import re
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Literal, TypeVar

import httpx
import numpy as np
from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_json

from galvan_client import errors

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"
TIMEOUT, RETRIES = 600.0, 5
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.25, 8, 120
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: Mapping[str, Any] | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    file: Callable[[], Iterator[bytes]] | None = None
    """In place of a body. Each attempt reads it from the start."""
    effect: Literal["read", "repeatable", "once"] = "read"
    """A repeatable write leaves the same state however often it arrives."""


@dataclass(frozen=True)
class Send:
    options: dict[str, Any]
    """For httpx's `request`."""
    content: bytes | Iterator[bytes] | None


Step = Send | float | AsyncIterator[Any]
"""Send a request, pause for so many seconds, or take an iterator's next item."""
Plan = Generator[Step, Any, T]


class Server:
    def __init__(
        self, url: str | None, api_key: str | None, timeout: float | None, retries: int
    ) -> None:
        url = url or os.environ.get("GALVAN_URL") or DEFAULT_URL
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        key = os.environ.get("GALVAN_API_KEY", "") if api_key is None else api_key
        if not key.strip().isprintable():
            raise errors.InvalidInputError("The API key holds a control character. Check it.")
        self._headers = {"authorization": f"Bearer {key.strip()}".encode()} if key.strip() else {}
        self._timeout = httpx.Timeout(timeout, connect=min(timeout or 10, 10))
        self._retries = retries

    def ask(self, call: Call, kind: type[T], key: str | None = None) -> Plan[T]:
        """The reply, or its field `key`, as a `kind`."""
        reply = yield from self._attempts(call)
        try:
            content = reply.json()
            found: T = _adapter(kind).validate_python(content[key] if key else content)  # type: ignore[arg-type]
        except (ValueError, LookupError, TypeError) as error:
            raise self._refusal(reply) from error
        return found

    def _attempts(self, call: Call) -> Plan[httpx.Response]:
        options, attempt, in_doubt = self._options(call), 0, False
        body = None if call.body is None else encode(_present(call.body))
        while True:
            error: errors.GalvanError
            try:
                reply: httpx.Response = yield Send(options, call.file() if call.file else body)
            except (httpx.InvalidURL, httpx.UnsupportedProtocol) as cause:
                raise errors.InvalidInputError(f"Cannot use the URL {self.url}: {cause}") from cause
            except httpx.RequestError as cause:
                reason = str(cause).rstrip(".") or type(cause).__name__
                error = errors.UnreachableError(
                    f"Cannot reach {self.url} ({reason}). Is it serving?"
                )
                error.__cause__, asked_wait = cause, 0.0
                lost = not isinstance(cause, _NEVER_SENT)
                # A server that is slow to answer may still be at work, and gains nothing from more.
                passing = not (lost and isinstance(cause, httpx.TimeoutException))
            else:
                if reply.is_success:
                    return reply
                error, asked_wait = self._refusal(reply), _retry_after(reply)
                # Galvan's own 503 did nothing. A proxy's may come after the server has acted.
                lost = reply.status_code in (502, 503, 504) and error.code != "unavailable"
                passing = reply.status_code in (408, 429, 502, 503, 504)
            in_doubt |= lost and call.effect != "read"
            may_retry = passing and not (in_doubt and call.effect == "once")
            if not may_retry or attempt >= self._retries or asked_wait > _LONGEST_RETRY_AFTER:
                if in_doubt:
                    raise errors.UncertainError(
                        f"The answer to {call.method} {call.path} was lost, so the write may or "
                        f"may not have been made. Look before you repeat it. Last error: {error}"
                    ) from error
                raise error
            # Spread out, so that clients that were refused together do not return together.
            backoff = min(_FIRST_PAUSE * 2 ** min(attempt, 10), _LONGEST_PAUSE)
            yield asked_wait + backoff * random.uniform(0.5, 1)
            attempt += 1

    def _options(self, call: Call) -> dict[str, Any]:
        kind = "application/octet-stream" if call.file else "application/json"
        return {
            "method": call.method,
            "url": self.url + call.path,
            "params": _present(call.query),
            "headers": {"content-type": kind, **self._headers, **call.headers},
            "timeout": self._timeout,
        }

    def _refusal(self, reply: httpx.Response) -> errors.GalvanError:
        status, said = reply.status_code, {}
        with suppress(ValueError, AttributeError, TypeError):
            content = reply.json()
            said = dict(content.get("error", content))  # the rerank route has Cohere's shape
        if reply.is_error and isinstance(said.get("message"), str):
            error = errors.BY_STATUS.get(status, errors.ServerError)(said["message"])
        else:  # a proxy's page, or another service's
            kind = errors.BY_STATUS[status] if status in (413, 429) else errors.ServerError
            error = kind(f"{self.url} does not answer as Galvan does ({status}). Check the URL.")
        error.status, error.code = status, said.get("code")
        error.request_id = reply.headers.get("x-request-id")
        return error


def encode(content: object) -> bytes:
    try:
        return to_json(content, fallback=_plain)
    except (PydanticSerializationError, TypeError) as error:
        raise errors.InvalidInputError(f"This cannot be sent as JSON: {error}") from error


def segment(name: str) -> str:
    """A collection's name or a job's id. Anything else could lead to another route."""
    if not re.fullmatch(r"[a-z0-9_-]+", name):
        raise errors.InvalidInputError(
            f"A name is lower-case letters, digits, - and _; not {name!r}."
        )
    return name


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}.")


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@cache
def _adapter(kind: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _retry_after(reply: httpx.Response) -> float:
    """In seconds. The header holds those, or a date."""
    given = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(given))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(given).timestamp() - time.time())
    return 0.0
