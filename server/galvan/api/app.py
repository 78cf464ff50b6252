"""Puts the routes together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import to_thread
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from galvan.api import console
from galvan.api.compat import cohere, huggingface, ollama, openai, rerank, tei, tei_info
from galvan.api.compat.token_ids import OpenAIVocabulary
from galvan.api.errors import error_reply
from galvan.api.metrics import Metrics
from galvan.api.middleware.admission import Intake
from galvan.api.middleware.telemetry import Observer
from galvan.api.model_routing import ModelUrls
from galvan.api.routes import collections, contextual, jobs, operations
from galvan.api.settings import ServerSettings
from galvan.engine import Engine
from galvan.indexing.jobs import Jobs
from galvan.search import Database
from galvan_core.support.errors import GalvanError

_PROTOCOLS = (
    openai,
    rerank,
    collections,
    jobs,
    cohere,
    tei,
    tei_info,
    huggingface,
    ollama,
    contextual,
    operations,
    console,
)


def create_app(
    engine: Engine, database: Database, settings: ServerSettings | None = None
) -> FastAPI:
    settings = settings or ServerSettings()
    app = FastAPI(
        title="Galvan",
        summary="Embeddings, reranking and semantic search.",
        version=version("galvan"),
        lifespan=_lifespan,
        redoc_url=None,
        redirect_slashes=False,  # a redirect would lose the model's name in the URL
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.engine, app.state.database, app.state.settings = engine, database, settings
    app.state.metrics, app.state.vocabulary = Metrics(engine.workers), OpenAIVocabulary()
    for module in _PROTOCOLS:
        app.include_router(module.router)
    for kind in (GalvanError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, error_reply)
    # The last one added is the first that a request meets.
    app.add_middleware(Intake, settings=settings)
    app.add_middleware(Observer, metrics=app.state.metrics)
    app.add_middleware(ModelUrls, engine=engine)
    if origins := settings.cors_origins:
        everything = dict.fromkeys(("allow_methods", "allow_headers", "expose_headers"), ("*",))
        app.add_middleware(CORSMiddleware, allow_origins=origins, **everything)  # type: ignore[arg-type]
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings: ServerSettings = app.state.settings
    # With fewer threads than requests, a small request would wait here behind bulk ones.
    to_thread.current_default_thread_limiter().total_tokens = settings.max_requests
    if settings.token_ids:
        app.state.vocabulary.start_loading()
    with Jobs(app.state.database) as app.state.jobs:
        yield
