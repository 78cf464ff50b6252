"""Writes JSON responses."""

from collections.abc import Mapping
from urllib.parse import quote

import orjson
from fastapi import Response

from galvan.engine.model import Result

# Proxies commonly allow 4 kB for all of a response's headers.
_MAX_HEADER_LENGTH = 2000


def json_response(
    content: object,
    result: Result | None = None,
    *,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Write content that may hold NumPy arrays. Headers give the result's prompt and truncation."""
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    response = Response(body, status, headers, media_type="application/json")
    if result and result.prompt:
        response.headers["x-prompt"] = quote(result.prompt)
    if result and result.truncated:
        response.headers["x-truncated"] = format_ranges(result.truncated)
        response.headers["x-truncated-count"] = str(len(result.truncated))
    return response


def format_ranges(numbers: list[int]) -> str:
    """Write ascending numbers as "0-3,7". A list that is too long for a header ends in "..."."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    if len(text) <= _MAX_HEADER_LENGTH:
        return text
    last_comma = text.rindex(",", 0, _MAX_HEADER_LENGTH)
    return f"{text[:last_comma]},..."
