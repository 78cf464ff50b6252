"""The route that sends a whole collection, without holding it in memory."""

import asyncio

import orjson
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from galvan.api.capacity import Capacity
from galvan.api.routers import make_router
from galvan.api.routes.collections import Writable
from galvan.data.dumps.json_lines import to_line
from galvan.data.dumps.rows import to_rows
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search import Collection
from galvan.search.dumping import dumping
from galvan_core.support.batching import batched
from galvan_core.support.errors import GalvanError

router = make_router("Collections", "/v1/collections")

_MEDIA_TYPE = "application/x-ndjson"
_PIECE_BYTES = 2**18


class _DumpResponse(Response):
    """One thread reads and sends, so the collection is let go however the reply ends."""

    def __init__(self, collection: Collection) -> None:
        super().__init__()
        self._collection = collection
        self._has_started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        capacity: Capacity = Request(scope).app.state.capacity
        ending = b""
        try:
            with capacity.dumps:
                await run_in_threadpool(self._send_rows, send, asyncio.get_running_loop())
        except GalvanError as error:
            if not self._has_started:
                raise
            # The status has been sent, so the last line takes its place.
            ending = orjson.dumps({"error": str(error)}, option=orjson.OPT_APPEND_NEWLINE)
        await send({"type": "http.response.body", "body": ending})

    def _send_rows(self, send: Send, loop: asyncio.AbstractEventLoop) -> None:
        caller = current_caller()

        async def send_piece(piece: bytes) -> None:
            if not self._has_started:
                self._has_started = True
                headers = [(b"content-type", _MEDIA_TYPE.encode())]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": piece, "more_body": True})

        with dumping(self._collection.store) as (header, entries):
            lines = map(to_line, to_rows(header, entries))
            for group in batched(lines, weight=len, max_weight=_PIECE_BYTES):
                stop_if_abandoned()
                piece = b"".join(group)
                with caller.memory.borrowing(2 * len(piece)):
                    sent = asyncio.run_coroutine_threadsafe(send_piece(piece), loop)
                    caller.wait(sent, None)
                    sent.result()


@router.get(
    "/{name}/dump",
    response_class=Response,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": {"type": "string"}}}}},
)
def dump(name: str, database: Writable) -> Response:
    """Send one state of a collection as JSON Lines, which `galvan index` reads back.

    It needs write access, because it names the server's files.
    """
    return _DumpResponse(database.collection(name))
