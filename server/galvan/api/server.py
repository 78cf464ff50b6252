"""Runs the app on a socket."""

import errno
import logging
import os
import signal
import socket
from types import FrameType

import uvicorn
from fastapi import FastAPI

from galvan_core.support.errors import ConflictError, InvalidInputError

log = logging.getLogger("galvan")

_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    """Bind the port. Doing so before the models load reports a port in use at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConflictError(
                f"Port {port} is in use. Stop what is using it, or choose another with --port."
            ) from error
        raise InvalidInputError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Check --host and --port."
        ) from error


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            backlog=_BACKLOG,
            timeout_keep_alive=75,  # Common proxies close an idle connection sooner.
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit and sig == signal.SIGINT:
            os._exit(130)  # Collections survive a crash, so this is safe.
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        running = len(self.server_state.tasks)
        if running:
            log.info("Finishing %d requests. Ctrl-C stops at once.", running)
        await super().shutdown(sockets)
