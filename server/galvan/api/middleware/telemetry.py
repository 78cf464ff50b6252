"""Gives each request an id and timing headers, and records how it ended."""

import logging
import re
import secrets
import time
import traceback

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from galvan.api.errors import error_reply
from galvan.api.metrics import Metrics
from galvan.api.settings import MAX_TOKENS
from galvan.engine.caller import Caller

log = logging.getLogger("galvan.requests")

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")


class Observer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, caller = time.perf_counter(), Caller(token_limit=MAX_TOKENS)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                seconds = time.perf_counter() - start
                message["headers"] = [*message["headers"], *_headers(request_id, seconds, caller)]
                self._record(scope, message["status"], request_id, seconds, caller)
            await send(message)

        try:
            with caller.calling():
                return await self._app(scope, receive, send_with_headers)
        except Exception as error:
            # Without the error's message, which could quote a user's text.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("Request %s raised %s\n%s", request_id, type(error).__name__, frames)
            response = await error_reply(Request(scope), error)
            return await response(scope, receive, send_with_headers)

    def _record(self, scope: Scope, status: int, id_: str, seconds: float, caller: Caller) -> None:
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.record(route, status, seconds, caller)
        # Some clients never look at the status, so every refusal is logged.
        level = logging.WARNING if status >= 400 else logging.DEBUG
        if log.isEnabledFor(level):
            code = scope.get("error_code")
            fields = {"request_id": id_, "route": route, "status": status, "error": code}
            fields |= {"tokens": caller.tokens, "ms": round(1000 * seconds, 1)}
            log.log(level, "%s %s: %s", route, status, code or "ok", extra={"fields": fields})


def _headers(request_id: str, seconds: float, caller: Caller) -> list[tuple[bytes, bytes]]:
    headers = {"x-request-id": request_id, "x-content-type-options": "nosniff"}
    for stage, spent in {"total": seconds, **caller.seconds}.items():
        headers[f"x-{stage}-time"] = str(round(1000 * spent))
    if caller.tokens:
        headers["x-compute-tokens"] = str(caller.tokens)
    return [(name.encode(), value.encode()) for name, value in headers.items()]
