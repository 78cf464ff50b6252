"""Cohere's embed routes."""

import uuid
from typing import Any, Literal

from fastapi import Response
from typing_extensions import TypedDict

from galvan.api.compat.openai import as_base64
from galvan.api.model_routing import Models
from galvan.api.schemas import (
    Batch,
    Body,
    Positive,
    Text,
    Vector,
    bounded,
    make_router,
    ranges,
    reply,
)
from galvan.engine import Embedder, Embeddings
from galvan.engine.model import Result, Truncate
from galvan.engine.tasks.embed import IntegerType
from galvan_core.support.errors import InvalidInputError

router = make_router("Cohere")

EmbeddingType = Literal["float", "base64", IntegerType]
_TRUNCATE: dict[str, Truncate] = {"NONE": False, "START": "left", "END": "right"}


class TextPart(Body):
    type: Literal["text"]
    text: Text


class Content(Body):
    content: Batch[TextPart]


class CohereEmbedRequest(Body):
    texts: Batch[Text] | None = None
    inputs: Batch[Content] | None = None
    images: list[Any] = []
    model: str | None = None
    input_type: str | None = None
    embedding_types: list[EmbeddingType] = []
    output_dimension: Positive | None = None
    max_tokens: Positive | None = None
    truncate: Literal["NONE", "START", "END"] = "END"


class CohereEmbedReply(TypedDict):
    id: str
    model: str
    response_type: Literal["embeddings_by_type", "embeddings_floats"]
    embeddings: list[Vector] | dict[str, list[Vector | str]]
    texts: list[str]
    meta: dict[str, Any]
    truncated: list[int]


@router.post("/v1/embed", response_model=CohereEmbedReply)
def embed_v1(body: CohereEmbedRequest, models: Models) -> Response:
    """Vectors as a plain list, or by type if `embedding_types` is given."""
    return _embed(body, models, body.embedding_types)


@router.post("/v2/embed", response_model=CohereEmbedReply)
def embed_v2(body: CohereEmbedRequest, models: Models) -> Response:
    """Vectors by type."""
    return _embed(body, models, body.embedding_types or ["float"])


def _embed(body: CohereEmbedRequest, models: Models, types: list[EmbeddingType]) -> Response:
    if body.images or bool(body.texts) == bool(body.inputs):
        raise InvalidInputError("Give either texts or inputs. Galvan embeds no images.")
    texts = body.texts or bounded(
        " ".join(p.text for p in one.content) for one in body.inputs or ()
    )
    embedder = models.find(Embedder, body.model)
    result = embedder.embed(
        texts,
        input_type=body.input_type,
        dimensions=body.output_dimension,
        truncate=_TRUNCATE[body.truncate],
        max_tokens=body.max_tokens,
    )
    by_type = {kind: _as_type(result, kind) for kind in set(types)}
    content = {
        "id": str(uuid.uuid4()),
        "model": embedder.name,
        "response_type": "embeddings_by_type" if types else "embeddings_floats",
        "embeddings": by_type or result.vectors,
        "texts": texts,
        "meta": meta(result, input_tokens=result.tokens),
        "truncated": result.truncated,
    }
    return reply(content, result)


def _as_type(result: Embeddings, kind: EmbeddingType) -> Any:
    if kind == "base64":
        return list(map(as_base64, result.vectors))
    return result.vectors if kind == "float" else result.as_integers(kind)


def meta(result: Result, **billed_units: int) -> dict[str, Any]:
    cut = f"These inputs of this request were truncated: {ranges(result.truncated)}."
    return {
        "api_version": {"version": "2"},
        "billed_units": billed_units,
        "tokens": {"input_tokens": result.tokens},
        "warnings": [cut] if result.truncated else [],
    }
