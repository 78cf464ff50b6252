"""Finds the model that a request means, by its URL, its body or neither."""

import re
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from galvan.engine import Engine, Model

ModelT = TypeVar("ModelT", bound=Model)

_PREFIX = "/models/"
_ROUTE = re.compile(r"/(v[12]/.*|api/embed|embed\w*|rerank|predict|similarity|info|health|)$")
# Clients send OpenAI's, Cohere's and Jina's own model names unless told otherwise.
_HOSTED_NAME = re.compile(
    r"text-embedding-(ada-002|3-small|3-large)"
    r"|(embed|rerank)-((english|multilingual)-(light-)?)?v\d\.\d(-fast|-pro)?"
    r"|jina-reranker-[\w.-]+"
)


class ModelUrls:
    """Serves every route under /models/{name}/ too, for clients that cannot name a model."""

    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app, self._engine = app, engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path = scope["path"]
            if path.startswith(_PREFIX):
                rest = path.removeprefix(_PREFIX)
                # Names hold slashes, so only the served ones can say where a name ends.
                served = [name for name in self._engine.models if f"{rest}/".startswith(f"{name}/")]
                scope["model"] = max(served, key=len, default=None) or _ROUTE.sub("", rest)
                path = rest.removeprefix(scope["model"])
            scope["path"] = "/" + path.lstrip("/")  # a base URL that ends in a slash gives two
        await self._app(scope, receive, send)


@dataclass(frozen=True)
class Served:
    engine: Engine
    url_name: str | None

    def name(self, wanted: str | None) -> str | None:
        """None means the first model of the right kind."""
        hosted = wanted and wanted not in self.engine.models and _HOSTED_NAME.fullmatch(wanted)
        return self.url_name or (None if hosted else wanted)

    def find(self, kind: type[ModelT], wanted: str | None = None) -> ModelT:
        return self.engine.find(kind, self.name(wanted))


async def _served(request: Request) -> Served:
    served = Served(request.app.state.engine, request.scope.get("model"))
    if served.url_name:
        served.find(Model)  # an unknown name is a 404, whatever the body
    return served


Models = Annotated[Served, Depends(_served)]
