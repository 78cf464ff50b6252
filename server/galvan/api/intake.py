"""Takes a request in: bounds its size and the number in progress, and notices a client leaving."""

import asyncio

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from galvan.api.errors import error_reply
from galvan.api.settings import ServerSettings
from galvan.engine.caller import Caller
from galvan.errors import GalvanError, OverloadedError, TooLargeError


class Intake:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings
        self._in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            body = await self._read(request)
            if body and self._in_progress >= self._settings.max_requests:
                raise OverloadedError("Too many requests are in progress. Try again shortly.")
        except ClientDisconnect:
            return None
        except GalvanError as error:
            return await (await error_reply(request, error))(scope, receive, send)

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        # Every body is JSON, whatever it is called: curl calls it a form unless told.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        caller = Caller()
        watcher = asyncio.create_task(_watch(receive, caller))
        self._in_progress += 1
        try:
            with caller.calling():
                return await self._app(scope, replay, send)
        finally:
            self._in_progress -= 1
            watcher.cancel()
            caller.leave()  # a forced shutdown cancels the request while its thread still waits

    async def _read(self, request: Request) -> bytes:
        limit = self._settings.max_body_bytes
        size = int(request.headers.get("content-length", 0))
        chunks, received = [], 0
        if size <= limit:
            async for chunk in request.stream():
                chunks.append(chunk)
                if (received := received + len(chunk)) > limit:
                    break
        if max(size, received) > limit:
            raise TooLargeError(
                f"The body is over {limit:,} bytes. Split it into smaller requests."
            )
        return b"".join(chunks)


async def _watch(receive: Receive, caller: Caller) -> None:
    await receive()  # after the body, the only message is that the client has gone
    caller.leave()
