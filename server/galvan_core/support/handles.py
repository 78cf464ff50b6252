"""The one budget for file handles, which connections and open collections would otherwise drain."""

import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource

_MOST_HANDLES = 65_536  # A system that sets no limit still has one.


def handle_limit() -> int:
    if sys.platform == "win32":
        return _MOST_HANDLES
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _bounded(soft_limit)


def raise_handle_limit() -> None:
    """Take what the system allows. The usual soft limit of 1,024 is only for old programs' sake."""
    if sys.platform != "win32":
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # macOS allows less than its hard limit says.
            wanted = max(soft_limit, _bounded(hard_limit))
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))


def _bounded(limit: int) -> int:
    return _MOST_HANDLES if limit == resource.RLIM_INFINITY else min(limit, _MOST_HANDLES)


def connection_handles() -> int:
    """Return how many connections a server may keep open."""
    return handle_limit() // 2


def collection_handles() -> int:
    """Return how many handles open collections may hold."""
    return handle_limit() // 4


def upload_handles() -> int:
    """Return how many handles uploads in progress may hold. The last eighth is for all else."""
    return handle_limit() // 8
