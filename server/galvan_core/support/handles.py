"""The one budget for file handles, which connections and open collections would otherwise drain."""

import sys

_MOST_HANDLES = 65_536  # A system that sets no limit still has one.


def handle_limit() -> int:
    if sys.platform == "win32":
        return _MOST_HANDLES
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_HANDLES if limit == resource.RLIM_INFINITY else min(limit, _MOST_HANDLES)


def connection_handles() -> int:
    """Return how many connections a server may keep open."""
    return handle_limit() // 2


def collection_handles() -> int:
    """Return how many handles open collections may hold. The last quarter is for all else."""
    return handle_limit() // 4
