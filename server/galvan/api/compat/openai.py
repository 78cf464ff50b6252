"""OpenAI's embeddings and models routes."""

import base64
import logging
import os
import threading
from concurrent.futures import Future
from typing import Annotated, Any, Literal

import tiktoken
from fastapi import Request, Response
from pydantic import WithJsonSchema
from typing_extensions import TypedDict

from galvan.api.errors import openai_error
from galvan.api.inline import inline_when_small
from galvan.api.model_routing import Models
from galvan.api.responses import json_response
from galvan.api.routers import make_router
from galvan.api.schemas import Body, Positive, TextsOrIds, within_limits
from galvan.engine import Embedder, Model, Reranker
from galvan.engine.caller import current_caller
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
        self._loaded: Future[tiktoken.Encoding | None] | None = None

    def start_loading(self) -> None:
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(cache_folder() / "tiktoken"))
        loaded: Future[tiktoken.Encoding | None] = Future()
        self._loaded = loaded

        def load() -> None:
            try:
                loaded.set_result(tiktoken.get_encoding("cl100k_base"))
            except (OSError, ValueError):
                log.warning(
                    "OpenAI's vocabulary could not be downloaded, so token ids are refused."
                )
                loaded.set_result(None)

        threading.Thread(target=load, name="galvan-vocabulary", daemon=True).start()

    def decode(self, ids: list[int]) -> str:
        if self._loaded and not self._loaded.done():
            current_caller().wait(self._loaded, _VOCABULARY_WAIT_SECONDS)
        if self._loaded and not self._loaded.done():
            raise UnavailableError(f"OpenAI's vocabulary is still loading. {_SEND_TEXT}")
        encoding = self._loaded.result() if self._loaded else None
        if encoding is None:
            raise InvalidInputError(f"This server does not have OpenAI's vocabulary. {_SEND_TEXT}")
        try:
            # A client may have truncated the ids in the middle of a character.
            return encoding.decode(ids, errors="ignore")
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
@inline_when_small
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
    method: str
    runtime: str
    instruction_set: str | None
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
        dimensions=manifest.dimensions if manifest.task in ("embed", "sparse", "multi") else None,
        max_length=manifest.max_length,
        precision=manifest.precision,
        method=manifest.method,
        runtime=model.session.runtime,
        instruction_set=model.session.instruction_set,
        prompts=manifest.prompts,
        space_id=manifest.space_id,
    )
