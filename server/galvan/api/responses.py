"""Writes JSON responses."""

import math
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.engine.memory import FREE_BYTES
from galvan.engine.model import Result
from galvan_core.support.batching import batched

# Proxies commonly allow 4 kB for all of a response's headers.
_MAX_HEADER_LENGTH = 2000
_PIECE_BYTES = 2**20
_MAX_OUTER_DEPTH = 3
_MAX_SHORT_LIST = 8
_FRAGMENTS_IN_A_LIST = 256


class _PiecedResponse(Response):
    """Ends only when the client has read it, so that its memory stays claimed until then."""

    def __init__(self, pieces: list[bytes]) -> None:
        length = str(sum(map(len, pieces)))
        super().__init__(headers={"content-length": length}, media_type="application/json")
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        for piece in self._pieces:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})


def small_json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Claim no memory, for a reply that must not be refused: an error, or the result of a write."""
    return Response(_dumps(content), status, headers, media_type="application/json")


def json_response(content: object, result: Result | None = None) -> Response:
    """Write content that may hold NumPy arrays. Headers give the result's prompt and truncation."""
    # Whatever made the content has claimed memory for it, so a small claim means a small reply.
    if current_caller().memory.size <= FREE_BYTES:
        response = small_json_response(content)
    else:
        response = _PiecedResponse(_claimed_pieces(content))
    if result and result.prompt:
        response.headers["x-prompt"] = quote(result.prompt)
    if result and result.truncated:
        response.headers["x-truncated"] = format_ranges(result.truncated)
        response.headers["x-truncated-count"] = str(len(result.truncated))
    return response


def _claimed_pieces(content: object) -> list[bytes]:
    """Write a piece at a time, so that other threads can run and a refusal comes early."""
    memory = current_caller().memory
    pieces = []
    for fragments in batched(_fragments(content), weight=len, max_weight=_PIECE_BYTES):
        stop_if_abandoned()
        memory.reserve(sum(map(len, fragments)))
        pieces.append(b"".join(fragments))
    return pieces


def _fragments(content: Any, depth: int = 0) -> Iterator[bytes]:
    """Yield the content's JSON in parts. What is large is always in one of its outer lists."""
    is_outer = depth <= _MAX_OUTER_DEPTH
    is_list = isinstance(content, list) or (isinstance(content, np.ndarray) and content.ndim > 1)
    if is_outer and isinstance(content, dict):
        yield b"{"
        for index, (key, value) in enumerate(content.items()):
            yield (b"," if index else b"") + _dumps(key) + b":"
            yield from _fragments(value, depth + 1)
        yield b"}"
    elif is_outer and is_list:
        yield b"["
        step = math.ceil(len(content) / _FRAGMENTS_IN_A_LIST) or 1
        for start in range(0, len(content), step):
            if start:
                yield b","
            if len(content) <= _MAX_SHORT_LIST:
                yield from _fragments(content[start], depth + 1)
            else:
                yield _dumps(content[start : start + step])[1:-1]
        yield b"]"
    else:
        yield _dumps(content)


def _dumps(content: object) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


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
