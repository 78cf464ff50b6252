"""Cohere's embed and rerank routes. Jina's clients use the same rerank routes."""

import uuid
from typing import Any, Literal, NotRequired

from fastapi import Response
from typing_extensions import TypedDict

from galvan.api.compat.openai import as_base64
from galvan.api.errors import cohere_error
from galvan.api.inline import inline_when_small
from galvan.api.model_routing import Models
from galvan.api.responses import format_ranges, json_response
from galvan.api.routers import make_router
from galvan.api.schemas import (
    Batch,
    Body,
    ListOf,
    Positive,
    Text,
    TruncationOptions,
    Vector,
    within_limits,
)
from galvan.engine import Embedder, Embeddings, Reranker
from galvan.engine.model import Result, Truncate
from galvan.engine.tasks.embed import IntegerType
from galvan_core.support.errors import InvalidInputError

router = make_router()
error_format = cohere_error

EmbeddingType = Literal["float", "base64", IntegerType]
_TRUNCATION: dict[str, Truncate] = {"NONE": False, "START": "left", "END": "right"}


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
    embedding_types: ListOf[EmbeddingType] = []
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


@router.post("/v1/embed", response_model=CohereEmbedReply, tags=["Cohere"])
@inline_when_small
def embed_v1(body: CohereEmbedRequest, models: Models) -> Response:
    """Return the vectors as a plain list, or by type if `embedding_types` is given."""
    return _embed(body, models, body.embedding_types)


@router.post("/v2/embed", response_model=CohereEmbedReply, tags=["Cohere"])
@inline_when_small
def embed_v2(body: CohereEmbedRequest, models: Models) -> Response:
    """Return the vectors by type."""
    return _embed(body, models, body.embedding_types or ["float"])


def _embed(body: CohereEmbedRequest, models: Models, types: list[EmbeddingType]) -> Response:
    texts = _texts_to_embed(body)
    embedder = models.find(Embedder, body.model)
    result = embedder.embed(
        texts,
        input_type=body.input_type,
        dimensions=body.output_dimension,
        truncate=_TRUNCATION[body.truncate],
        max_tokens=body.max_tokens,
    )
    vectors_by_type = {name: _vectors_as(name, result) for name in set(types)}
    content = {
        "id": str(uuid.uuid4()),
        "model": embedder.name,
        "response_type": "embeddings_by_type" if types else "embeddings_floats",
        "embeddings": vectors_by_type if types else result.vectors,
        "texts": texts,
        "meta": _meta(result, billed_units={"input_tokens": result.tokens}),
        "truncated": result.truncated,
    }
    return json_response(content, result)


def _texts_to_embed(body: CohereEmbedRequest) -> list[str]:
    if not body.images:
        if body.texts and not body.inputs:
            return body.texts
        if body.inputs and not body.texts:
            return within_limits(map(_joined_text, body.inputs))
    raise InvalidInputError("Give either texts or inputs. Galvan embeds no images.")


def _joined_text(item: Content) -> str:
    return " ".join(part.text for part in item.content)


def _vectors_as(embedding_type: EmbeddingType, result: Embeddings) -> Any:
    if embedding_type == "float":
        return result.vectors
    if embedding_type == "base64":
        return [as_base64(vector) for vector in result.vectors]
    return result.as_integers(embedding_type)


class RerankOptions(TruncationOptions):
    query: Text
    top_n: Positive | None = None
    return_documents: bool = False
    rank_fields: Batch[str] = ["text"]
    max_tokens_per_doc: Positive | None = None
    raw_scores: bool = False


class RerankRequest(RerankOptions):
    documents: Batch[Text | dict[str, Any]]


class RerankResult(TypedDict):
    index: int
    relevance_score: float
    document: NotRequired[dict[str, Any]]


class RerankReply(TypedDict):
    id: str
    object: Literal["list"]
    model: str
    results: list[RerankResult]
    usage: dict[str, int]
    meta: dict[str, Any]
    truncated: list[int]


@router.post("/v1/rerank", response_model=RerankReply, tags=["Rerank"])
@router.post("/v2/rerank", response_model=RerankReply, tags=["Rerank"])
@inline_when_small
def rerank(body: RerankRequest, models: Models) -> Response:
    """Rank the documents by their relevance to the query, best first."""
    reranker = models.find(Reranker, body.model)
    fields = list(dict.fromkeys(body.rank_fields))
    texts = within_limits(
        _document_text(document, index, fields) for index, document in enumerate(body.documents)
    )
    ranking = reranker.rerank(
        body.query, texts, truncate=body.truncation, max_document_tokens=body.max_tokens_per_doc
    )
    scores = ranking.logits if body.raw_scores else ranking.scores
    results = []
    for index in ranking.order[: body.top_n]:
        result = RerankResult(index=index, relevance_score=scores[index])
        if body.return_documents:
            document = body.documents[index]
            result["document"] = {"text": document} if isinstance(document, str) else document
        results.append(result)
    content = RerankReply(
        id=str(uuid.uuid4()),
        object="list",
        model=reranker.name,
        results=results,
        usage={"prompt_tokens": ranking.tokens, "total_tokens": ranking.tokens},
        meta=_meta(ranking, billed_units={"search_units": 1}),
        truncated=ranking.truncated,
    )
    return json_response(content, ranking)


def _document_text(document: str | dict[str, Any], index: int, fields: list[str]) -> str:
    if isinstance(document, str):
        return document
    for field in fields:
        if not isinstance(document.get(field), str):
            raise InvalidInputError(f"documents.{index} has no text in {field!r}. See rank_fields.")
    return " ".join(document[field] for field in fields)


def _meta(result: Result, billed_units: dict[str, int]) -> dict[str, Any]:
    warnings = []
    if result.truncated:
        positions = format_ranges(result.truncated)
        warnings.append(f"These inputs of this request were truncated: {positions}.")
    return {
        "api_version": {"version": "2"},
        "billed_units": billed_units,
        "tokens": {"input_tokens": result.tokens},
        "warnings": warnings,
    }
