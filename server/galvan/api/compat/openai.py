"""OpenAI's embeddings and models routes."""

import base64
import logging
import os
import threading
from typing import Annotated, Any, Literal

import tiktoken
from fastapi import Request, Response
from pydantic import WithJsonSchema
from typing_extensions import TypedDict

from galvan.api.errors import openai_error
from galvan.api.model_routing import Models
from galvan.api.responses import json_response
from galvan.api.routers import make_router
from galvan.api.schemas import Body, Positive, TextsOrIds, within_limits
from galvan.engine import Embedder, Model, Reranker
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import InvalidInputError, UnavailableError
from galvan_export.cache import cache_folder

log = logging.getLogger("galvan")

router = make_router("OpenAI")
error_format = openai_error

_VECTOR_OR_BASE64 = {"anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "string"}]}
_VOCABULARY_WAIT_SECONDS = 5
_SEND_TEXT = "Send text instead; in LangChain, set check_embedding_ctx_length=False."


class OpenAIVocabulary:
    """Decodes the token ids that OpenAI's clients send, which are cl100k_base's, not the model's.

    It loads in the background, because the first load is a download.
    """

    def __init__(self) -> None:
        self._encoding: tiktoken.Encoding | None = None
        self._loader = threading.Thread(target=self._load, name="galvan-vocabulary", daemon=True)

    def start_loading(self) -> None:
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(cache_folder() / "tiktoken"))
        self._loader.start()

    def _load(self) -> None:
        try:
            self._encoding = tiktoken.get_encoding("cl100k_base")
        except (OSError, ValueError):
            log.warning("OpenAI's vocabulary could not be downloaded, so token ids are refused.")

    def decode(self, ids: list[int]) -> str:
        if self._loader.is_alive():
            self._loader.join(_VOCABULARY_WAIT_SECONDS)
        if self._loader.is_alive():
            raise UnavailableError(f"OpenAI's vocabulary is still loading. {_SEND_TEXT}")
        if self._encoding is None:
            raise InvalidInputError(f"This server does not have OpenAI's vocabulary. {_SEND_TEXT}")
        try:
            # A client may have truncated the ids in the middle of a character.
            return self._encoding.decode(ids, errors="ignore")
        except KeyError:
            raise InvalidInputError(
                f"These token ids are not cl100k_base's. {_SEND_TEXT}"
            ) from None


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


@router.post("/v1/embeddings", response_model=EmbeddingsReply)
@router.post("/embeddings", response_model=EmbeddingsReply)
def embeddings(body: EmbeddingsRequest, models: Models, request: Request) -> Response:
    """Return a vector for each input, in order. Token ids are decoded with cl100k_base."""
    embedder = models.find(Embedder, body.model)
    vocabulary: OpenAIVocabulary = request.app.state.vocabulary
    texts = within_limits(
        item if isinstance(item, str) else vocabulary.decode(item) for item in body.input
    )
    result = embedder.embed(
        texts,
        input_type=body.input_type,
        dimensions=body.dimensions,
        normalize=body.normalize,
        truncate=body.truncate,
    )
    data = []
    for index, vector in enumerate(result.vectors):
        encoded = as_base64(vector) if body.encoding_format == "base64" else vector
        data.append(Embedding(object="embedding", index=index, embedding=encoded))
    content = EmbeddingsReply(
        object="list",
        data=data,
        model=embedder.name,
        usage=TokenUsage(prompt_tokens=result.tokens, total_tokens=result.tokens),
        truncated=result.truncated,
    )
    return json_response(content, result)


def as_base64(vector: Floats) -> str:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()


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


@router.get("/v1/models")
async def list_models(models: Models) -> ModelList:
    """List the served models."""
    cards = [_model_card(model) for model in models.engine.models.values()]
    return ModelList(object="list", data=cards)


@router.get("/v1/models/{name:path}")
async def get_model(name: str, models: Models) -> ModelCard:
    """Describe one served model."""
    if models.name(name):
        return _model_card(models.find(Model, name))
    # This is the name of a hosted model, which stands for the first served model of its kind.
    kind = Reranker if name.startswith("rerank") else Embedder
    return _model_card(models.find(kind, name))


def _model_card(model: Model) -> ModelCard:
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
