"""Chooses the model for a request: the one in its URL, the one in its body, or the default."""

import re
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from galvan.engine import Engine, Model

ModelT = TypeVar("ModelT", bound=Model)

_MODEL_PREFIX = "/models/"
# Where `.*` could stop at a line break, a long path would take quadratic time.
_ROUTE_SUFFIX = re.compile(
    r"/(v[12]/.*|api/embed|embed\w*|rerank|predict|similarity|info|health|)$", re.DOTALL
)
# Clients send the names of OpenAI's, Cohere's and Jina's own models unless told otherwise.
_HOSTED_NAME = re.compile(
    r"text-embedding-(ada-002|3-small|3-large)"
    r"|(embed|rerank)-((english|multilingual)-(light-)?)?v\d\.\d(-fast|-pro)?"
    r"|jina-reranker-[\w.-]+"
)


class ModelRoutingMiddleware:
    """Serves every route under /models/{name}/ too, for clients that cannot name a model."""

    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app = app
        self._engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path = scope["path"]
            if path.startswith(_MODEL_PREFIX):
                path = path.removeprefix(_MODEL_PREFIX)
                scope["model"] = self._leading_model_name(path)
                path = path.removeprefix(scope["model"])
            # A client whose base URL ends in a slash sends a path that starts with two.
            scope["path"] = "/" + path.lstrip("/")
        await self._app(scope, receive, send)

    def _leading_model_name(self, path: str) -> str:
        # A name may hold slashes, so only the served names can tell where it ends.
        matches = [name for name in self._engine.models if f"{path}/".startswith(f"{name}/")]
        if matches:
            return max(matches, key=len)
        # The model is unknown. Guess its name, so that the error can quote it.
        return _ROUTE_SUFFIX.sub("", path)


@dataclass(frozen=True)
class ModelRouter:
    engine: Engine
    name_in_url: str | None

    def name(self, name_in_body: str | None) -> str | None:
        """Return the name of the model to use, or None for the first model of the right kind."""
        if self.name_in_url:
            return self.name_in_url
        if not name_in_body or name_in_body in self.engine.models:
            return name_in_body
        return None if _HOSTED_NAME.fullmatch(name_in_body) else name_in_body

    def find(self, kind: type[ModelT], name_in_body: str | None = None) -> ModelT:
        return self.engine.find(kind, self.name(name_in_body))


async def model_router(request: Request) -> ModelRouter:
    models = ModelRouter(request.app.state.engine, request.scope.get("model"))
    if models.name_in_url:
        models.find(Model)  # An unknown name is a 404, even if the body is invalid too.
    return models


Models = Annotated[ModelRouter, Depends(model_router)]
