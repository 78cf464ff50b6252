"""What the routes share: how bodies are read and replies written, and what they are given."""

import codecs
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import orjson
from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema, model_validator

from galvan.api.settings import MAX_CHARACTERS, MAX_INPUTS
from galvan.engine import Engine, Model
from galvan.engine.model import Result
from galvan.search import Database

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=Model)

Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
Batch = Annotated[list[T], Field(min_length=1, max_length=MAX_INPUTS, fail_fast=True)]
Texts = Annotated[
    Batch[Text],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=Text | Batch[Text],
    ),
]
Positive = Annotated[int, Field(ge=1)]
Vector = Annotated[Any, WithJsonSchema({"type": "array", "items": {"type": "number"}})]

# Clients send OpenAI's and Cohere's own model names unless told otherwise.
_HOSTED_NAME = re.compile(
    r"text-embedding-(ada-002|3-small|3-large)"
    r"|(embed|rerank)-((english|multilingual)-(light-)?)?v\d\.\d(-fast|-pro)?"
)


class Body(BaseModel):
    """A request's JSON. Null means absent."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value is not None}


def find_model(engine: Engine, kind: type[ModelT], name: str | None) -> ModelT:
    hosted = name and name not in engine.models and _HOSTED_NAME.fullmatch(name)
    return engine.find(kind, None if hosted else name)


def reply(
    content: object,
    result: Result | None = None,
    *,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """JSON written straight from NumPy, with headers that say which inputs were cut."""
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    response = Response(body, status, headers, media_type="application/json")
    if result and result.truncated:
        response.headers["x-truncated"] = ",".join(map(str, result.truncated))
    return response


class _JsonRequest(Request):
    async def json(self) -> Any:
        # Faster than the standard parser, and it refuses NaN and broken Unicode.
        return orjson.loads((await self.body()).removeprefix(codecs.BOM_UTF8))


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            return await handle(_JsonRequest(request.scope, request.receive))

        return handler


def make_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(tags=[tag], prefix=prefix, route_class=_JsonRoute)


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


TheEngine = Annotated[Engine, Depends(_engine)]
TheDatabase = Annotated[Database, Depends(_database)]
