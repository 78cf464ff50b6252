"""Whether the server can do its work."""

from galvan.api.wire import TheEngine, make_router
from galvan.errors import UnavailableError

router = make_router("Operations")


@router.get("/health")
async def health(engine: TheEngine) -> dict[str, str]:
    """200 while every worker is alive, and 503 otherwise."""
    if not engine.workers.healthy:
        raise UnavailableError("A worker has stopped. Restart the server.")
    return {"status": "ok"}
