"""Admits a request: checks its access and size, limits concurrency, and notices a disconnect."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from galvan.api.errors import error_response
from galvan.api.middleware.access import check_access
from galvan.api.settings import ServerSettings
from galvan.engine.caller import Caller, current_caller
from galvan_core.support.errors import AbandonedError, GalvanError, OverloadedError, TooLargeError

# All the bodies in memory may add up to this many of the largest. A small one is always let in.
_MAX_BUFFERED_BODIES = 4
_SMALL_BODY_BYTES = 65_536
_RECEIVE_TIMEOUT_SECONDS = 120
_UPLOAD_PATH = re.compile(r"/v1/collections/[^/]+/jobs")


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._settings = settings
        self._active_requests = 0
        self._buffered_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        body = bytearray()
        try:
            check_access(request, self._settings)
            if request.method == "POST" and _UPLOAD_PATH.fullmatch(scope["path"]):
                return await self._app(scope, self._upload_receiver(request), send)
            # A health check needs no key, so it must not be able to fill memory with a body.
            if request.method not in ("GET", "HEAD"):
                await self._read_into(body, request)
            if body and self._active_requests >= self._settings.max_requests:
                raise OverloadedError("Too many requests are in progress. Try again shortly.")
        except (GalvanError, HTTPException) as error:
            response = await error_response(request, error)
            return await response(scope, receive, send)
        else:
            return await self._run(scope, bytes(body), receive, send)
        finally:
            self._buffered_bytes -= len(body)

    def _upload_receiver(self, request: Request) -> Receive:
        """A job's file goes to disk as it arrives, so it is not buffered and has its own limit."""
        limit = self._settings.max_upload_bytes
        too_large = TooLargeError(f"The file is over {limit:,} bytes. See --max-upload-mb.")
        if _declared_length(request) > limit:
            raise too_large
        received_bytes = 0

        async def receive() -> Message:
            nonlocal received_bytes
            async with _receiving():
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
            received_bytes += len(message.get("body", b""))
            if received_bytes > limit:
                raise too_large
            return message

        return receive

    async def _read_into(self, body: bytearray, request: Request) -> None:
        self._check_size(_declared_length(request))
        async with _receiving():
            async for chunk in request.stream():
                body.extend(chunk)
                self._buffered_bytes += len(chunk)
                self._check_size(len(body))

    def _check_size(self, size: int) -> None:
        limit = self._settings.max_body_bytes
        if size > limit:
            raise TooLargeError(f"The body is over {limit:,} bytes. Send smaller requests.")
        if size > _SMALL_BODY_BYTES and self._buffered_bytes > _MAX_BUFFERED_BODIES * limit:
            raise OverloadedError("Too many large requests are in progress. Try again shortly.")

    async def _run(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        async def receive_body() -> Message:
            return {"type": "http.request", "body": body}

        # Every body is read as JSON, because curl labels it as a form unless told otherwise.
        other_headers = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*other_headers, (b"content-type", b"application/json")]
        watcher = asyncio.create_task(_watch_for_disconnect(receive, current_caller()))
        self._active_requests += 1
        try:
            await self._app(scope, receive_body, send)
        finally:
            self._active_requests -= 1
            watcher.cancel()


def _declared_length(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


@asynccontextmanager
async def _receiving() -> AsyncIterator[None]:
    """Turn a client that is too slow, or that disconnects, into an error with a status."""
    try:
        async with asyncio.timeout(_RECEIVE_TIMEOUT_SECONDS):
            yield
    except ClientDisconnect:
        raise AbandonedError("The client disconnected.") from None
    except TimeoutError:
        message = f"The body took over {_RECEIVE_TIMEOUT_SECONDS} s to arrive."
        raise HTTPException(408, message) from None


async def _watch_for_disconnect(receive: Receive, caller: Caller) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    caller.leave()
