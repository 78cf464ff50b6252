"""Parses a JSON body, after finding from its bytes what that will cost."""

import codecs
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pydantic_core
from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from galvan.api.settings import MAX_JSON_OBJECTS, MAX_JSON_VALUES, MAX_NESTING
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan_core.support.errors import InvalidInputError, TooLargeError

_BLOCK_BYTES = 2**18
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))
_BEFORE_A_NUMBER = b"[,:-\t\n\r"
_NUMBER_SHAPES = bytes.maketrans(
    b"123456789" + _BEFORE_A_NUMBER, b"0" * 9 + b" " * len(_BEFORE_A_NUMBER)
)
_LONG_INTEGER = b" " + b"0" * 19
# A character can take four bytes in a string. The rest are the costs in Python, with validation.
_BYTES_PER_BODY_BYTE = 4
_BYTES_PER_VALUE = 48
_BYTES_PER_OBJECT = 160
# orjson's scratch space is up to twelve times its input, so one large body is parsed at a time.
_large_body_lock = threading.Lock()


@dataclass
class JsonSize:
    """Upper bounds on what parsing makes."""

    values: int = 1
    objects: int = 0
    """Strings, keys, lists and objects, which cost more than numbers."""
    depth: int = 0


class JsonRequest(Request):
    """A request whose body is parsed once, by orjson, which refuses NaN and broken Unicode."""

    _content: Any

    async def json(self) -> Any:
        if not hasattr(self, "_content"):
            body = (await self.body()).removeprefix(codecs.BOM_UTF8)
            if len(body) > _BLOCK_BYTES:
                self._content = await run_in_threadpool(self._parse_large, body)
            else:
                _admit(body)
                self._content = self._parse(body)
        return self._content

    def _parse_large(self, body: bytes) -> Any:
        _admit(body)
        with _large_body_lock:
            stop_if_abandoned()
            return self._parse(body)

    def _parse(self, body: bytes) -> Any:
        try:
            return orjson.loads(body)
        except orjson.JSONDecodeError as error:
            raise InvalidInputError(
                f"The body is not valid JSON at character {error.pos}: {error.msg}."
            ) from None


class ExactJsonRequest(JsonRequest):
    """orjson rounds an integer beyond 64 bits. In a filter, that would match its neighbours."""

    def _parse(self, body: bytes) -> Any:
        content = super()._parse(body)
        if _LONG_INTEGER not in body.translate(_NUMBER_SHAPES):
            return content
        del content
        stop_if_abandoned()
        try:
            return pydantic_core.from_json(body)
        except ValueError as error:  # It refuses a number of thousands of digits.
            raise InvalidInputError(f"The body is not valid JSON: {error}.") from None


def _admit(body: bytes) -> None:
    """Refuse a body that is past a limit, and claim the memory for any other."""
    size = _rough_size(body) if len(body) <= _BLOCK_BYTES else None
    if size is None or size.depth > MAX_NESTING:
        size = measure(body)
    if size.depth > MAX_NESTING:
        raise InvalidInputError(f"The body is nested more than {MAX_NESTING} deep.")
    if size.values > MAX_JSON_VALUES or size.objects > MAX_JSON_OBJECTS:
        raise TooLargeError(
            f"A body may hold {MAX_JSON_VALUES:,} values, and {MAX_JSON_OBJECTS:,} strings, keys, "
            "lists and objects. Send smaller requests."
        )
    current_caller().memory.reserve(
        _BYTES_PER_BODY_BYTE * len(body)
        + _BYTES_PER_VALUE * size.values
        + _BYTES_PER_OBJECT * size.objects
    )


def _rough_size(body: bytes) -> JsonSize:
    """Count punctuation inside strings too. That is quicker, and clears most bodies."""
    brackets = body.count(b"[") + body.count(b"{")
    strings = body.count(b'"') // 2
    return JsonSize(
        values=1 + body.count(b",") + brackets, objects=strings + brackets, depth=brackets
    )


def measure(body: bytes) -> JsonSize:
    """Count only the punctuation outside strings, a block at a time."""
    size = JsonSize()
    quote_count = 0
    depth = 0
    carried = b""
    for start in range(0, len(body), _BLOCK_BYTES):
        stop_if_abandoned()
        # Once these escapes are gone, every quote opens or closes a string.
        block = carried + body[start : start + _BLOCK_BYTES]
        block = block.replace(b"\\\\", b"").replace(b'\\"', b"")
        carried = b"\\" if block.endswith(b"\\") else b""
        marks = np.frombuffer(block.translate(None, _NOT_PUNCTUATION), np.uint8)
        is_quote = marks == ord('"')
        is_inside = np.logical_xor.accumulate(is_quote) ^ bool(quote_count % 2)
        quote_count += int(np.count_nonzero(is_quote))

        marks = marks[~is_inside]
        opens = (marks == ord("[")) | (marks == ord("{"))
        closes = (marks == ord("]")) | (marks == ord("}"))
        depths = depth + np.cumsum(opens.astype(np.int8) - closes)
        size.depth = int(depths.max(initial=size.depth))
        depth = int(depths[-1]) if len(depths) else depth
        size.objects += int(np.count_nonzero(opens))
        size.values += int(np.count_nonzero(opens | (marks == ord(","))))
    size.objects += quote_count // 2
    return size
