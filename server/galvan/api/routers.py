"""Makes routers that parse JSON strictly, and that document Galvan's errors."""

import inspect
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from galvan.api.bodies import ExactJsonRequest, JsonRequest
from galvan.api.errors import CohereErrorReply, ErrorReply, TeiErrorReply
from galvan.api.inline import with_inline_path


def make_router(
    tag: str | None = None, prefix: str = "", *, exact_integers: bool = False
) -> APIRouter:
    # Without a default response, FastAPI would document a 422, which Galvan never sends.
    any_error = {
        "model": ErrorReply | CohereErrorReply | TeiErrorReply,
        "description": "An error, in the shape of the route's protocol.",
    }
    return APIRouter(
        tags=[tag] if tag else None,
        prefix=prefix,
        route_class=_ExactJsonRoute if exact_integers else _JsonRoute,
        responses={"default": any_error},
    )


class _JsonRoute(APIRoute):
    request_class = JsonRequest

    def get_route_handler(self) -> Callable[[Request], Any]:
        usual_handler = super().get_route_handler()
        needs_thread = not inspect.iscoroutinefunction(self.endpoint)

        async def patient_handler(request: Request) -> Response:
            if needs_thread:  # Starting many at once would hold up the loop for seconds.
                await request.app.state.capacity.turns.until_loop_is_on_time()
            return await usual_handler(request)

        route_handler = with_inline_path(self.endpoint, patient_handler)

        async def handler(request: Request) -> Response:
            request = self.request_class(request.scope, request.receive)
            if self.body_field and await request.body():
                await request.json()  # Inside FastAPI's handler, any refusal would become a 400.
            return await route_handler(request)

        return handler


class _ExactJsonRoute(_JsonRoute):
    request_class = ExactJsonRequest
