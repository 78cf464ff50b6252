"""Turns every failure into a status and the reply that the route's clients can read."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from galvan import errors
from galvan.api.wire import reply

log = logging.getLogger("galvan")

_STATUSES: dict[type, tuple[int, str]] = {
    errors.InvalidInputError: (400, "invalid_request"),
    errors.ModelError: (400, "invalid_request"),
    errors.NotFoundError: (404, "not_found"),
    errors.ConflictError: (409, "conflict"),
    errors.TooLargeError: (413, "too_large"),
    errors.InferenceError: (424, "model_failed"),
    errors.OverloadedError: (429, "rate_limit_exceeded"),
    errors.AbandonedError: (499, "client_left"),
    errors.UnavailableError: (503, "unavailable"),
    errors.StorageError: (507, "storage_failed"),
}


async def error_reply(request: Request, error: Exception) -> Response:
    status, code, message = _describe(request, error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if status == 429:
        headers["retry-after"] = "1"
    elif status < 500:
        headers["x-should-retry"] = "false"
    kind = "invalid_request_error" if status < 500 else "server_error"
    details = {"message": message, "type": kind, "param": None, "code": code}
    return reply({"error": details, "message": message}, status=status, headers=headers)


def _describe(request: Request, error: Exception) -> tuple[int, str, str]:
    if isinstance(error, RequestValidationError):
        return 400, "invalid_request", " ".join(map(_problem, error.errors()[:3]))
    if isinstance(error, HTTPException):
        if error.status_code in (404, 405):
            route = f"{request.method} {request.url.path}"
            return error.status_code, "no_such_route", f"There is no route {route}. See /docs."
        return error.status_code, "invalid_request", error.detail
    for kind in type(error).__mro__:
        if kind in _STATUSES:
            return *_STATUSES[kind], str(error)
    return 500, "internal_error", "Galvan failed. The server's log has the cause."


def _problem(problem: Mapping[str, Any]) -> str:
    place = ".".join(map(str, problem["loc"][1:]))
    if problem["type"] == "json_invalid":
        return f"The body is not valid JSON at character {place}: {problem['ctx']['error']}."
    if not place and problem["type"] != "value_error":
        return "The body must be a JSON object. See /docs."
    message = problem["msg"].removeprefix("Value error, ").replace(" after validation", "")
    return f"{place}: {message}." if place else f"{message}."
