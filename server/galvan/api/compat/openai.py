"""OpenAI's embeddings and models routes."""

import base64
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import WithJsonSchema
from typing_extensions import TypedDict

from galvan.api.model_routing import Models
from galvan.api.schemas import Body, Positive, TextsOrIds, bounded, make_router, reply
from galvan.engine import Embedder, Model, Reranker
from galvan_core.support.arrays import Floats

router = make_router("OpenAI")

_VECTOR_OR_BASE64 = {"anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "string"}]}


class EmbeddingsRequest(Body):
    input: TextsOrIds
    model: str | None = None
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: Positive | None = None
    input_type: str | None = None
    normalize: bool = True
    truncate: bool = True


class Embedding(TypedDict):
    object: Literal["embedding"]
    index: int
    embedding: Annotated[Any, WithJsonSchema(_VECTOR_OR_BASE64)]


class TokenUsage(TypedDict):
    prompt_tokens: int
    total_tokens: int


class EmbeddingsReply(TypedDict):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: TokenUsage
    truncated: list[int]


class ModelCard(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    task: str
    dimensions: int | None
    max_length: int
    precision: str
    prompts: dict[str, str]
    space_id: str


class ModelList(TypedDict):
    object: Literal["list"]
    data: list[ModelCard]


@router.post("/v1/embeddings", response_model=EmbeddingsReply)
@router.post("/embeddings", response_model=EmbeddingsReply)
def embeddings(body: EmbeddingsRequest, models: Models, request: Request) -> Response:
    """A vector for each text, in input order. Token ids are read as cl100k_base's."""
    embedder, vocabulary = models.find(Embedder, body.model), request.app.state.vocabulary
    result = embedder.embed(
        bounded(one if isinstance(one, str) else vocabulary.decode(one) for one in body.input),
        input_type=body.input_type,
        dimensions=body.dimensions,
        normalize=body.normalize,
        truncate=body.truncate,
    )
    vectors = map(as_base64, result.vectors) if body.encoding_format == "base64" else result.vectors
    content = EmbeddingsReply(
        object="list",
        data=[Embedding(object="embedding", index=i, embedding=v) for i, v in enumerate(vectors)],
        model=embedder.name,
        usage=TokenUsage(prompt_tokens=result.tokens, total_tokens=result.tokens),
        truncated=result.truncated,
    )
    return reply(content, result)


def as_base64(vector: Floats) -> str:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()


@router.get("/v1/models")
async def list_models(models: Models) -> ModelList:
    """The served models."""
    return ModelList(object="list", data=list(map(_card, models.engine.models.values())))


@router.get("/v1/models/{name:path}")
async def get_model(name: str, models: Models) -> ModelCard:
    """One served model."""
    hosted_kind = Reranker if name.startswith("rerank") else Embedder
    return _card(models.find(Model if models.name(name) else hosted_kind, name))


def _card(model: Model) -> ModelCard:
    manifest = model.manifest
    return ModelCard(
        id=model.name,
        object="model",
        created=model.loaded_at,
        owned_by="galvan",
        task=manifest.task,
        dimensions=model.dimensions if isinstance(model, Embedder) else None,
        max_length=manifest.max_length,
        precision=manifest.precision,
        prompts=manifest.prompts,
        space_id=manifest.space_id,
    )
