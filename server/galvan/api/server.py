"""Runs the app on a socket."""

import errno
import socket

import uvicorn
from fastapi import FastAPI

from galvan.errors import ConflictError, InvalidInputError

_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    """Take the port first, so that a clash shows before the models load."""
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


def make_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        backlog=_BACKLOG,
        timeout_keep_alive=75,  # longer than common proxies keep an idle connection
    )
    return uvicorn.Server(config)
