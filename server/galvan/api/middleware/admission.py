"""Takes a request in: checks who asks, bounds what is in progress, and notices a client leaving."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from galvan.api.errors import error_reply
from galvan.api.middleware.access import check_access
from galvan.api.settings import ServerSettings
from galvan.engine.caller import Caller, current_caller
from galvan_core.support.errors import AbandonedError, GalvanError, OverloadedError, TooLargeError

_LARGEST_BODIES = 4  # as many bytes as this many of the largest bodies are held at once
_SMALL_BODY = 65_536
_UPLOAD_SECONDS = 120
_UPLOAD = re.compile(r"/v1/collections/[^/]+/jobs")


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
            if request.method == "POST" and _UPLOAD.fullmatch(scope["path"]):
                return await self._app(scope, self._streamed(request), send)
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

    def _streamed(self, request: Request) -> Receive:
        """A job's file goes to disk as it arrives, under a limit of its own."""
        limit, received = self._settings.max_upload_bytes, 0
        refusal = TooLargeError(f"The file is over {limit:,} bytes. See --max-upload-mb.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise refusal

        async def receive() -> Message:
            nonlocal received
            async with _patience():
                if (message := await request.receive())["type"] == "http.disconnect":
                    raise ClientDisconnect
            if (received := received + len(message.get("body", b""))) > limit:
                raise refusal
            return message

        return receive

    async def _read(self, request: Request, body: bytearray) -> None:
        self._check_size(int(request.headers.get("content-length", 0)))
        async with _patience():
            async for chunk in request.stream():
                body += chunk
                self._bytes += len(chunk)
                self._check_size(len(body))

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


@asynccontextmanager
async def _patience() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            yield
    except ClientDisconnect:
        raise AbandonedError("The client left.") from None
    except TimeoutError:
        raise HTTPException(408, f"The body took over {_UPLOAD_SECONDS} s to arrive.") from None


async def _watch(receive: Receive, caller: Caller) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    caller.leave()
