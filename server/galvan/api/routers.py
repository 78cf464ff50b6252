"""Makes routers that parse JSON strictly, and that document Galvan's errors."""

import codecs
from collections.abc import Callable
from typing import Any

import orjson
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute

from galvan.api.errors import CohereErrorReply, ErrorReply, TeiErrorReply
from galvan.api.inline import with_inline_path
from galvan.api.settings import MAX_NESTING


def make_router(tag: str | None = None, prefix: str = "") -> APIRouter:
    # Without a default response, FastAPI would document a 422, which Galvan never sends.
    any_error = {
        "model": ErrorReply | CohereErrorReply | TeiErrorReply,
        "description": "An error, in the shape of the route's protocol.",
    }
    return APIRouter(
        tags=[tag] if tag else None,
        prefix=prefix,
        route_class=_JsonRoute,
        responses={"default": any_error},
    )


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        route_handler = with_inline_path(self.endpoint, super().get_route_handler())

        async def handler(request: Request) -> Response:
            return await route_handler(_JsonRequest(request.scope, request.receive))

        return handler


class _JsonRequest(Request):
    async def json(self) -> Any:
        body = (await self.body()).removeprefix(codecs.BOM_UTF8)
        # orjson is faster than the standard parser, and it refuses NaN and broken Unicode.
        content = orjson.loads(body)
        # Counting brackets is much quicker than walking the content, and clears most bodies.
        brackets = body.count(b"[") + body.count(b"{")
        if brackets > MAX_NESTING and _is_too_deep(content):
            raise HTTPException(400, f"The body is nested more than {MAX_NESTING} deep.")
        return content


def _is_too_deep(content: Any) -> bool:
    containers: list[Any] = [[content]]
    for _ in range(MAX_NESTING + 1):
        next_level = []
        for container in containers:
            children = container.values() if isinstance(container, dict) else container
            next_level += [child for child in children if type(child) in (list, dict)]
        containers = next_level
    return bool(containers)
