"""Cohere's and Jina's rerank routes. One reply serves both."""

import uuid
from typing import Any, Literal, NotRequired

from fastapi import Response
from typing_extensions import TypedDict

from galvan.api.compat.cohere import meta
from galvan.api.model_routing import Models
from galvan.api.schemas import Batch, Cutting, Positive, Text, bounded, make_router, reply
from galvan.engine import Reranker
from galvan_core.support.errors import InvalidInputError

router = make_router("Rerank")


class RerankOptions(Cutting):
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


@router.post("/v1/rerank", response_model=RerankReply)
@router.post("/v2/rerank", response_model=RerankReply)
def rerank(body: RerankRequest, models: Models) -> Response:
    """The documents by relevance to the query, best first."""
    reranker = models.find(Reranker, body.model)
    ranking = reranker.rerank(
        body.query,
        bounded(_text(one, index, body.rank_fields) for index, one in enumerate(body.documents)),
        truncate=body.cut,
        max_document_tokens=body.max_tokens_per_doc,
    )
    scores = ranking.logits if body.raw_scores else ranking.scores
    results = [
        RerankResult(index=i, relevance_score=scores[i]) for i in ranking.order[: body.top_n]
    ]
    for result in results if body.return_documents else ():
        document = body.documents[result["index"]]
        result["document"] = {"text": document} if isinstance(document, str) else document
    content = RerankReply(
        id=str(uuid.uuid4()),
        object="list",
        model=reranker.name,
        results=results,
        usage={"prompt_tokens": ranking.tokens, "total_tokens": ranking.tokens},
        meta=meta(ranking, search_units=1),
        truncated=ranking.truncated,
    )
    return reply(content, ranking)


def _text(document: str | dict[str, Any], index: int, fields: list[str]) -> str:
    if isinstance(document, str):
        return document
    for field in fields:
        if not isinstance(document.get(field), str):
            raise InvalidInputError(f"documents.{index} has no text in {field!r}. See rank_fields.")
    return " ".join(document[field] for field in dict.fromkeys(fields))
