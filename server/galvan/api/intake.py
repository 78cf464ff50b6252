"""Takes a request in: checks who asks, bounds what is in progress, and notices a client leaving."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from galvan.api.access import check_access
from galvan.api.errors import error_reply
from galvan.api.settings import ServerSettings
from galvan.engine.caller import Caller, current_caller
from galvan.errors import AbandonedError, GalvanError, OverloadedError, TooLargeError

_LARGEST_BODIES = 4  # as many bytes as this many of the largest bodies are held at once
_SMALL_BODY = 65_536
_UPLOAD_SECONDS = 120


class Intake:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, body = Request(scope, receive), bytearray()
        try:
            check_access(request, self._settings)
            if request.method not in ("GET", "HEAD"):  # health needs no key, and must hold nothing
                await self._read(request, body)
            if body and self._requests >= self._settings.max_requests:
                raise OverloadedError("Too many requests are in progress. Try again shortly.")
        except (GalvanError, HTTPException) as error:
            return await (await error_reply(request, error))(scope, receive, send)
        else:
            return await self._handle(scope, bytes(body), receive, send)
        finally:
            self._bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        self._check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._bytes += len(chunk)
                    self._check_size(len(body))
        except ClientDisconnect:
            raise AbandonedError("The client left.") from None
        except TimeoutError:
            raise HTTPException(408, f"The body took over {_UPLOAD_SECONDS} s to arrive.") from None

    def _check_size(self, size: int) -> None:
        limit = self._settings.max_body_bytes
        if size > limit:
            raise TooLargeError(f"The body is over {limit:,} bytes. Send smaller requests.")
        if size > _SMALL_BODY and self._bytes > _LARGEST_BODIES * limit:
            raise OverloadedError("Too many large requests are in progress. Try again shortly.")

    async def _handle(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        # Every body is JSON, whatever it is called: curl calls it a form unless told.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        watcher = asyncio.create_task(_watch(receive, current_caller()))
        self._requests += 1
        try:
            await self._app(scope, replay, send)
        finally:
            self._requests -= 1
            watcher.cancel()


async def _watch(receive: Receive, caller: Caller) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    caller.leave()
