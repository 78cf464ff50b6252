"""Joins or starts a Ray cluster, and switches off every way in which Ray would call outside."""

import logging
import os
import secrets
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from galvan_core.support.cores import usable_cores
from galvan_core.support.errors import ConflictError, GalvanError, InvalidInputError

_NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # Some head nodes would report even that reports are off.
    "RAY_DATA_USAGE_DISABLED": "1",
}
# Despite its name this holds on Linux too. At 0 Ray takes loopback as its own address, where it
# would otherwise look for the route to a public name server and listen on that interface.
_MANY_MACHINES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to Ray. If the caller has already connected, use that and leave it open."""
    os.environ.update(_NO_REPORTS)
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    try:
        if address == "local":
            with loopback_only() as node_arguments:
                import ray

                ray.init("local", num_cpus=usable_cores(), **node_arguments, **_QUIET)
                yield
        else:
            _join(address)
            yield
    finally:
        if "ray" in sys.modules:
            sys.modules["ray"].shutdown()


@contextmanager
def loopback_only() -> Iterator[dict[str, Any]]:
    """Yield the arguments with which a node that starts in this block keeps to this machine."""
    if "ray" in sys.modules and os.environ.get(_MANY_MACHINES) != "0":
        raise ConflictError(
            f"Ray is already imported, and would listen beyond loopback. Set {_MANY_MACHINES}=0 "
            "before importing it, or call ray.init() yourself."
        )
    os.environ.update(_NO_REPORTS | {_MANY_MACHINES: "0"})
    # Even with reports and the dashboard off, a head node asks three clouds' metadata services
    # where it is, unless it finds a cluster file in the home folder. So it gets a home with one.
    with TemporaryDirectory(prefix="galvan-", ignore_cleanup_errors=True) as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        # Ray would make a token itself, and print a notice about a file that is soon gone.
        (Path(home) / ".ray").mkdir()
        (Path(home) / ".ray" / "auth_token").write_text(secrets.token_hex(32))
        with _environment(HOME=home, PYTHONUSERBASE=site.getuserbase()):
            # A TPU that Ray found would be looked up in such a service too.
            yield {"include_dashboard": False, "resources": {"TPU": 0}}


def _join(address: str) -> None:
    if _probe(address).startswith(("127.", "::1")):
        os.environ.setdefault(_MANY_MACHINES, "0")
    import ray

    try:
        ray.init(address, **_QUIET)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise GalvanError(
            f"Cannot join the Ray cluster at {address} ({error}). Run this on one of its nodes."
        ) from error


def _probe(address: str) -> str:
    """Return the IP address that answers. Ray itself would retry a wrong address for minutes."""
    try:
        url = urlsplit(f"//{address}")
        if not (url.hostname and url.port) or url.path:
            raise ValueError(address)
    except ValueError:
        raise InvalidInputError(f"--ray takes HOST:PORT or local, not {address!r}.") from None
    try:
        with socket.create_connection((url.hostname, url.port), timeout=10) as connection:
            return str(connection.getpeername()[0])
    except OSError as error:
        raise GalvanError(
            f"No Ray cluster answers at {address} ({error}). Check it, or use --ray local."
        ) from error


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
