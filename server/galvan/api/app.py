"""Puts the routes together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import to_thread
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from galvan.api import collections, health, openai, rerank
from galvan.api.errors import error_reply
from galvan.api.intake import Intake
from galvan.api.settings import ServerSettings
from galvan.engine import Engine
from galvan.errors import GalvanError
from galvan.search import Database


def create_app(
    engine: Engine, database: Database, settings: ServerSettings | None = None
) -> FastAPI:
    settings = settings or ServerSettings()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # With fewer threads than requests, a small request would wait here behind bulk ones.
        to_thread.current_default_thread_limiter().total_tokens = settings.max_requests
        yield

    app = FastAPI(
        title="Galvan",
        summary="Embeddings, reranking and semantic search.",
        version=version("galvan"),
        lifespan=lifespan,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.engine, app.state.database = engine, database
    for module in (openai, rerank, collections, health):
        app.include_router(module.router)
    for kind in (GalvanError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, error_reply)
    app.add_middleware(Intake, settings=settings)
    return app
