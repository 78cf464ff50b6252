"""The inference routes of Text Embeddings Inference (TEI)."""

from typing import Annotated, Any, NotRequired

from fastapi import Response
from pydantic import AliasChoices, Field
from typing_extensions import TypedDict

from galvan.api.compat import rerank as cohere_rerank
from galvan.api.model_routing import Models
from galvan.api.schemas import (
    Batch,
    Body,
    Cutting,
    Positive,
    Text,
    TextsOrIds,
    Vector,
    bounded,
    make_router,
    reply,
)
from galvan.api.settings import MAX_TOKEN_VECTORS
from galvan.engine import Classes, Classifier, Embedder, Label, Model, Reranker
from galvan.engine.activations import Activation
from galvan.engine.caller import current_caller
from galvan.engine.model import Result
from galvan.engine.tasks.classify import SequenceModel
from galvan_core.support.errors import InvalidInputError

router = make_router("TEI")

_Row = Annotated[list[Text], Field(min_length=1, max_length=2)]


class Prompted(Cutting):
    prompt_name: str | None = Field(
        None, validation_alias=AliasChoices("prompt_name", "input_type")
    )


class EmbedRequest(Prompted):
    inputs: TextsOrIds
    normalize: bool = True
    dimensions: Positive | None = None


class Sentences(Body):
    source_sentence: Text
    sentences: Batch[Text]


class SimilarityRequest(Prompted):
    inputs: Sentences


class TeiRerankRequest(cohere_rerank.RerankOptions):
    texts: Batch[Text] | None = None
    documents: Batch[Text | dict[str, Any]] | None = None
    return_text: bool = False


class PredictRequest(Cutting):
    inputs: Text | _Row | Batch[_Row]
    raw_scores: bool = False


class Rank(TypedDict):
    index: int
    score: float
    text: NotRequired[str]


@router.post("/embed", response_model=list[Vector])
def embed(body: EmbedRequest, models: Models) -> Response:
    """A vector for each input. Token ids here are the served model's own."""
    embedder = models.find(Embedder, body.model)
    result = embedder.embed(
        _texts(body, embedder),
        input_type=body.prompt_name,
        dimensions=body.dimensions,
        normalize=body.normalize,
        truncate=body.cut,
    )
    return reply(result.vectors, result)


@router.post("/embed_all", response_model=list[list[Vector]])
def embed_all(body: EmbedRequest, models: Models) -> Response:
    """Every token's vector before pooling, special tokens included."""
    embedder = models.find(Embedder, body.model)
    current_caller().token_limit = MAX_TOKEN_VECTORS
    result = embedder.unpooled(
        _texts(body, embedder), input_type=body.prompt_name, truncate=body.cut
    )
    return reply(result.rows, result)


def _texts(body: EmbedRequest, model: Model) -> list[str]:
    return bounded(x if isinstance(x, str) else model.tokenizer.decode(x) for x in body.inputs)


@router.post("/similarity", response_model=list[float])
def similarity(body: SimilarityRequest, models: Models) -> Response:
    """Each sentence's cosine to the source. Only the source takes `prompt_name`, as the query."""
    embedder = models.find(Embedder, body.model)
    source = embedder.embed(
        [body.inputs.source_sentence], input_type=body.prompt_name, truncate=body.cut
    )
    others = embedder.embed(body.inputs.sentences, truncate=body.cut)
    cut = source.truncated + [index + 1 for index in others.truncated]
    both = Result(tokens=source.tokens + others.tokens, truncated=cut, prompt=source.prompt)
    return reply(others.vectors @ source.vectors[0], both)


@router.post("/rerank", response_model=list[Rank] | cohere_rerank.RerankReply)
def rerank(body: TeiRerankRequest, models: Models) -> Response:
    """With `texts`, TEI's bare list; with `documents`, the reply of /v1/rerank."""
    if bool(body.texts) == bool(body.documents):
        raise InvalidInputError("Give either texts or documents.")
    if not body.texts:
        return cohere_rerank.rerank(cohere_rerank.RerankRequest(**dict(body)), models)
    ranking = models.find(Reranker, body.model).rerank(
        body.query, body.texts, truncate=body.cut, max_document_tokens=body.max_tokens_per_doc
    )
    scores = ranking.logits if body.raw_scores else ranking.scores
    ranks = [
        {"index": i, "score": scores[i]} | ({"text": body.texts[i]} if body.return_text else {})
        for i in ranking.order[: body.top_n]
    ]
    return reply(ranks, ranking)


@router.post("/predict", response_model=list[Label] | list[list[Label]])
def predict(body: PredictRequest, models: Models) -> Response:
    """Label scores, best first. `[a, b]` is one pair, and `[[a], [b, c]]` is a batch."""
    given: Any = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    is_batch = isinstance(given[0], list)
    result = classify(body, given if is_batch else [given], models)
    return reply(result.labels if is_batch else result.labels[0], result)


def classify(
    body: PredictRequest,
    rows: list[list[str]],
    models: Models,
    activation: Activation | None = None,
) -> Classes:
    # A reranker answers too, but unnamed only where there is no classifier.
    named = models.name(body.model) or not models.engine.all(Classifier)
    return models.find(SequenceModel if named else Classifier, body.model).classify(
        [(row[0], row[1]) if len(row) == 2 else row[0] for row in rows],
        truncate=body.cut,
        activation="identity" if body.raw_scores else activation,
    )
