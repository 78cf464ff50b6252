"""Turns every failure into a status, and into the shape that the route's clients read."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from galvan.api.schemas import reply
from galvan_core.support import errors

_STATUSES: dict[type, tuple[int, str]] = {
    errors.InvalidInputError: (400, "invalid_request"),
    errors.TooLongError: (400, "context_length_exceeded"),
    errors.UnauthorizedError: (401, "invalid_api_key"),
    errors.ForbiddenError: (403, "forbidden"),
    errors.NotFoundError: (404, "not_found"),
    errors.UnknownModelError: (404, "model_not_found"),
    errors.ConflictError: (409, "conflict"),
    errors.TooLargeError: (413, "too_large"),
    errors.InferenceError: (424, "model_failed"),
    errors.ModelError: (424, "model_failed"),
    errors.OverloadedError: (429, "rate_limit_exceeded"),
    errors.AbandonedError: (499, "client_left"),
    errors.UnavailableError: (503, "unavailable"),
    errors.StorageError: (507, "storage_failed"),
}
_TEI_TYPES = {424: "Backend", 429: "Overloaded", 500: "Backend", 503: "Unhealthy"}
_COHERE_PATHS = ("/v1/embed", "/v2/embed", "/v1/rerank", "/v2/rerank")
_VALUE_TYPES = ("constrained-str", "list[", "dict[", "tuple[", "function-", "literal[")


async def error_reply(request: Request, error: Exception) -> Response:
    status, code, message = _describe(request, error)
    request.scope["error_code"] = code
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if status in (429, 503):
        headers["retry-after"] = "1"
    elif status < 500:
        headers["x-should-retry"] = "false"
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    return reply(
        _shape(request.scope["path"], status, code, message), status=status, headers=headers
    )


def _shape(path: str, status: int, code: str, message: str) -> dict[str, Any]:
    if path in _COHERE_PATHS:
        return {"message": message, "detail": message}  # Cohere's name for it, and Jina's
    if path.startswith(("/v1/", "/embeddings")):
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}
    return {"error": message, "error_type": _TEI_TYPES.get(status, "Validation")}


def _describe(request: Request, error: Exception) -> tuple[int, str, str]:
    if isinstance(error, RequestValidationError):
        return 400, "invalid_request", _problems(error.errors())
    if isinstance(error, HTTPException):
        if error.status_code in (404, 405):
            route = f"{request.method} {request.scope['path']}"
            return error.status_code, "no_such_route", f"There is no route {route}. See /docs."
        return error.status_code, "invalid_request", error.detail
    for kind in type(error).__mro__:
        if kind in _STATUSES:
            return *_STATUSES[kind], str(error)
    return 500, "internal_error", "Galvan failed. The server's log has the cause."


def _problems(problems: Sequence[Mapping[str, Any]]) -> str:
    """One sentence a field. A field that takes several types has one problem for each."""
    by_place: dict[str, list[str]] = {}
    for problem in problems[:4]:
        steps = [str(step) for step in problem["loc"][1:]]
        place = ".".join(step for step in steps if not step.startswith(_VALUE_TYPES))
        if problem["type"] == "json_invalid" and problem["loc"][0] == "body":
            return f"The body is not valid JSON at character {place}: {problem['ctx']['error']}."
        if not place and problem["type"] != "value_error":
            return "The body must be a JSON object. See /docs."
        message = problem["msg"].removeprefix("Value error, ").replace(" after validation", "")
        by_place.setdefault(f"{place}: " if place else "", []).append(message)
    return " ".join(f"{place}{'; or '.join(found)}." for place, found in by_place.items())
