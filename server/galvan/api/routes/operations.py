"""The health and metrics routes."""

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from galvan.api.middleware.access import HEALTH_PATHS
from galvan.api.model_routing import Models
from galvan.api.routers import make_router
from galvan_core.support.errors import UnavailableError

router = make_router("Operations")


@router.get("/health")
async def health(models: Models) -> dict[str, str]:
    """Return 200 while every worker is alive, and 503 otherwise."""
    workers = models.engine.workers
    if not workers.healthy:
        cause = workers.device_failure or "A worker has stopped. Restart the server."
        raise UnavailableError(cause)
    return {"status": "ok"}


for path in HEALTH_PATHS:
    router.add_api_route(path, health, methods=["GET", "HEAD"], include_in_schema=False)


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    """Return the Prometheus metrics."""
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
