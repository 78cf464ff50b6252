"""How bodies are read and replies written."""

import codecs
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import quote

import orjson
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema, model_validator
from typing_extensions import TypedDict

from galvan.api.settings import MAX_CHARACTERS, MAX_INPUTS, MAX_NESTING, MAX_TOKEN_IDS
from galvan.engine.model import Result, Truncate
from galvan_core.support.errors import TooLargeError

T = TypeVar("T")

Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
Batch = Annotated[list[T], Field(min_length=1, max_length=MAX_INPUTS, fail_fast=True)]
Positive = Annotated[int, Field(ge=1, le=2**31)]
Vector = Annotated[Any, WithJsonSchema({"type": "array", "items": {"type": "number"}})]
TokenIds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**31, strict=True)]],
    Field(max_length=MAX_TOKEN_IDS, fail_fast=True),
]


def _listed(value: Any) -> Any:
    """One input, a text or a list of token ids, as a list of one."""
    is_ids = isinstance(value, list) and value and isinstance(value[0], int)
    return [value] if isinstance(value, str) or is_ids else value


Texts = Annotated[Batch[Text], BeforeValidator(_listed, json_schema_input_type=Text | Batch[Text])]
TextsOrIds = Annotated[
    Batch[Text | TokenIds],
    BeforeValidator(_listed, json_schema_input_type=Text | TokenIds | Batch[Text | TokenIds]),
]

_HEADER_ROOM = 2000  # proxies commonly allow 4 kB for all of a reply's headers


class Body(BaseModel):
    """A request's JSON. Null means absent."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: Any) -> Any:
        return without_nulls(fields) if isinstance(fields, dict) else fields


class StrictBody(Body, extra="forbid"):
    """For Galvan's own routes, where an unknown field can only be a slip."""


class Cutting(Body):
    """Options that TEI's and Hugging Face's clients send beside the inputs or in `parameters`."""

    model: str | None = None
    truncate: bool = True
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _lift_parameters(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and isinstance(fields.get("parameters"), dict)):
            return fields
        return without_nulls(fields["parameters"]) | without_nulls(fields)

    @property
    def cut(self) -> Truncate:
        if not (self.truncate and self.truncation_direction):
            return self.truncate
        return "left" if self.truncation_direction.lower() == "left" else "right"


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def bounded(texts: Iterable[str]) -> list[str]:
    """Texts that the server decoded or joined, held to the limits of those that are sent."""
    kept, total = list[str](), 0
    for text in texts:
        total += len(text)
        if len(text) > MAX_CHARACTERS or total > 32 * MAX_CHARACTERS:
            raise TooLargeError(
                f"Input {len(kept)} is over {MAX_CHARACTERS:,} characters, or the request over 32 "
                "times that. Send smaller requests."
            )
        kept.append(text)
    return kept


def reply(
    content: object,
    result: Result | None = None,
    *,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """JSON written straight from NumPy, with headers for the prompt and for what was cut."""
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    response = Response(body, status, headers, media_type="application/json")
    if result and result.prompt:
        response.headers["x-prompt"] = quote(result.prompt)
    if result and result.truncated:
        response.headers["x-truncated"] = ranges(result.truncated)
        response.headers["x-truncated-count"] = str(len(result.truncated))
    return response


def ranges(numbers: list[int]) -> str:
    """Rising numbers as "0-3,7"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0])]
    text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return text if len(text) <= _HEADER_ROOM else f"{text[:_HEADER_ROOM].rpartition(',')[0]},..."


class _JsonRequest(Request):
    async def json(self) -> Any:
        # Faster than the standard parser, and it refuses NaN and broken Unicode.
        body = (await self.body()).removeprefix(codecs.BOM_UTF8)
        content = orjson.loads(body)
        if body.count(b"[") + body.count(b"{") > MAX_NESTING and _too_deep(content):
            raise HTTPException(400, f"The body is nested more than {MAX_NESTING} deep.")
        return content


def _too_deep(content: Any) -> bool:
    level = [[content]]
    for _ in range(MAX_NESTING + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if type(inner) in (list, dict)
        ]
    return bool(level)


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            return await handle(_JsonRequest(request.scope, request.receive))

        return handler


class ErrorDetail(TypedDict):
    message: str
    type: str
    param: None
    code: str


class ErrorReply(TypedDict):
    error: ErrorDetail


class CohereErrorReply(TypedDict):
    message: str
    detail: str


class TeiErrorReply(TypedDict):
    error: str
    error_type: str


def make_router(tag: str, prefix: str = "") -> APIRouter:
    # Without a default, FastAPI would describe a 422 that Galvan never sends.
    failure = {
        "model": ErrorReply | CohereErrorReply | TeiErrorReply,
        "description": "An error, in the shape of the route's protocol.",
    }
    return APIRouter(
        tags=[tag], prefix=prefix, route_class=_JsonRoute, responses={"default": failure}
    )
