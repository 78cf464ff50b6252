"""Builds requests, decides when to retry them, and turns replies into results or errors.

Nothing here sleeps or touches a socket. Each operation is a plan: a generator that yields steps
and is sent the outcome of each. The sync and the async client run the same plans.
"""

import os
import random
import re
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import IO, Any, Literal, TypeVar

import httpx
import numpy as np
from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_json

from galvan_client import errors

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_RETRIES = 5

# All times are in seconds.
DEFAULT_TIMEOUT = 600.0
_CONNECT_TIMEOUT = 10
_FIRST_BACKOFF = 0.25
_MAX_BACKOFF = 8
_MAX_RETRY_AFTER = 120

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_GATEWAY_STATUSES = (502, 503, 504)
_TRANSIENT_STATUSES = (408, 429, *_GATEWAY_STATUSES)


@dataclass(frozen=True, kw_only=True)
class HttpRequest:
    method: str
    url: str
    query: dict[str, Any]
    headers: dict[str, Any]
    timeout: httpx.Timeout
    body: bytes | None
    read_file: Callable[[], Iterator[bytes]] | None
    """Replaces the body. Each attempt calls it, to read the file from the start."""
    download_to: IO[bytes] | None = None
    """Takes the body of a successful reply, in place of what an earlier attempt wrote."""


Step = HttpRequest | float | AsyncIterator[Any]
"""A request to send, a number of seconds to sleep, or an iterator whose next item is needed."""

Plan = Generator[Step, Any, T]

Effect = Literal["read", "idempotent", "non-idempotent"]
"""An idempotent write leaves the same state however often it arrives, so it is safe to retry."""


class Server:
    """A server's address, and the settings that apply to every request to it."""

    def __init__(
        self, url: str | None, api_key: str | None, timeout: float | None, retries: int
    ) -> None:
        url = url or os.environ.get("GALVAN_URL") or DEFAULT_URL
        if "://" not in url:
            url = f"http://{url}"
        self.url = url.rstrip("/").removesuffix("/v1")
        self._headers = _authorization_header(api_key)
        connect_timeout = min(timeout, _CONNECT_TIMEOUT) if timeout else _CONNECT_TIMEOUT
        self._timeout = httpx.Timeout(timeout, connect=connect_timeout)
        self._retries = retries

    def request(
        self,
        method: str,
        path: str,
        result_type: type[T],
        *,
        field: str | None = None,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        read_file: Callable[[], Iterator[bytes]] | None = None,
        effect: Effect = "read",
    ) -> Plan[T]:
        """Send a request, and return the reply, or one `field` of it, as a `result_type`."""
        content_type = "application/octet-stream" if read_file else "application/json"
        request = HttpRequest(
            method=method,
            url=self.url + path,
            query=_without_none(query or {}),
            headers={"content-type": content_type, **self._headers, **(headers or {})},
            timeout=self._timeout,
            body=None if body is None else encode_json(_without_none(body)),
            read_file=read_file,
        )
        reply = yield from self._send_with_retries(request, effect)
        try:
            content = reply.json()
            if field:
                content = content[field]
            result: T = _type_adapter(result_type).validate_python(content)  # type: ignore[arg-type]
        except (ValueError, LookupError, TypeError) as error:
            raise self._reply_error(reply) from error
        return result

    def download(self, path: str, file: IO[bytes]) -> Plan[None]:
        """Write a reply of any size to a file."""
        request = HttpRequest(
            method="GET",
            url=self.url + path,
            query={},
            headers=dict(self._headers),
            timeout=self._timeout,
            body=None,
            read_file=None,
            download_to=file,
        )
        yield from self._send_with_retries(request, "read")

    def _send_with_retries(self, request: HttpRequest, effect: Effect) -> Plan[httpx.Response]:
        attempt = 0
        may_have_written = False
        while True:
            try:
                reply: httpx.Response = yield request
            except (httpx.InvalidURL, httpx.UnsupportedProtocol) as cause:
                raise errors.InvalidInputError(f"Cannot use the URL {self.url}: {cause}") from cause
            except httpx.RequestError as cause:
                error = self._connection_error(cause)
                retry_after = 0.0
                may_have_acted = not isinstance(cause, _NEVER_SENT)
                # A server that is slow to answer may still be working, so a retry only adds load.
                is_transient = not (may_have_acted and isinstance(cause, httpx.TimeoutException))
            else:
                if reply.is_success:
                    return reply
                error = self._reply_error(reply)
                retry_after = _retry_after_seconds(reply)
                # Galvan's own 503 means that it did nothing. A proxy's may come after it has acted.
                may_have_acted = (
                    reply.status_code in _GATEWAY_STATUSES and error.code != "unavailable"
                )
                is_transient = reply.status_code in _TRANSIENT_STATUSES

            if may_have_acted and effect != "read":
                may_have_written = True
            is_safe = not (may_have_written and effect == "non-idempotent")
            is_within_limits = attempt < self._retries and retry_after <= _MAX_RETRY_AFTER
            if is_transient and is_safe and is_within_limits:
                yield retry_after + _backoff_seconds(attempt)
                attempt += 1
            elif may_have_written:
                path = request.url.removeprefix(self.url)
                raise errors.UncertainError(
                    f"The answer to {request.method} {path} was lost, so the write may or may not "
                    f"have been made. Check before you repeat it. Last error: {error}"
                ) from error
            else:
                raise error

    def _connection_error(self, cause: httpx.RequestError) -> errors.GalvanError:
        reason = str(cause).rstrip(".") or type(cause).__name__
        error = errors.UnreachableError(f"Cannot reach {self.url} ({reason}). Is it serving?")
        error.__cause__ = cause
        return error

    def _reply_error(self, reply: httpx.Response) -> errors.GalvanError:
        status = reply.status_code
        details = _error_details(reply)
        message = details.get("message")
        error_type = errors.BY_STATUS.get(status, errors.ServerError)
        if not (reply.is_error and isinstance(message, str)):
            # A proxy or another service answered. Only its 413 and 429 mean what Galvan's do.
            message = f"{self.url} does not answer as Galvan does ({status}). Check the URL."
            if status not in (413, 429):
                error_type = errors.ServerError
        error = error_type(message)
        error.status = status
        error.code = details.get("code")
        error.request_id = reply.headers.get("x-request-id")
        return error


def encode_json(content: object) -> bytes:
    try:
        return to_json(content, fallback=_to_builtin)
    except (PydanticSerializationError, TypeError) as error:
        raise errors.InvalidInputError(f"This cannot be sent as JSON: {error}") from error


def path_segment(name: str) -> str:
    """Check a collection's name or a job's id, since other characters could change the route."""
    if not re.fullmatch(r"[a-z0-9_-]+", name):
        raise errors.InvalidInputError(
            f"{name!r} is not a valid name. Use only lower-case letters, digits, - and _."
        )
    return name


def _authorization_header(api_key: str | None) -> dict[str, bytes]:
    if api_key is None:
        api_key = os.environ.get("GALVAN_API_KEY", "")
    api_key = api_key.strip()
    if not api_key.isprintable():
        raise errors.InvalidInputError("The API key holds a control character. Check it.")
    return {"authorization": f"Bearer {api_key}".encode()} if api_key else {}


def _to_builtin(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}.")


def _without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@cache
def _type_adapter(result_type: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(result_type)


def _error_details(reply: httpx.Response) -> dict[str, Any]:
    try:
        content = reply.json()
        # The rerank route follows Cohere, whose errors are not wrapped in an "error" field.
        return dict(content.get("error", content))
    except (ValueError, AttributeError, TypeError):
        return {}


def _retry_after_seconds(reply: httpx.Response) -> float:
    """Read the Retry-After header, which holds either a number of seconds or a date."""
    header = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0


def _backoff_seconds(attempt: int) -> float:
    backoff = min(_FIRST_BACKOFF * 2.0 ** min(attempt, 10), _MAX_BACKOFF)
    # The jitter keeps clients that were refused together from returning together.
    return backoff * random.uniform(0.5, 1)
