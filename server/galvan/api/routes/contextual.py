"""Galvan's own routes for what an encoder knows of each token, and for task heads."""

from typing import Annotated, Any

from fastapi import Response
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from galvan.api.model_routing import Models
from galvan.api.schemas import Batch, Positive, StrictBody, Text, Texts, Vector, make_router, reply
from galvan.api.settings import MAX_TOKEN_VECTORS
from galvan.engine import Answer, Answerer, Classifier, Label, Model, Tag, Tagger, TokenVectors
from galvan.engine.caller import current_caller
from galvan.engine.model import Result
from galvan.engine.tasks.tag import Aggregation
from galvan_core.support.errors import InvalidInputError, TooLargeError

router = make_router("Contextual", "/v1")

TopK = Annotated[int, Field(ge=1, le=1000)]
_TextsOrPairs = Annotated[
    Batch[Text | tuple[Text, Text]],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=Text | Batch[Text | tuple[Text, Text]],
    ),
]


class TokenEmbeddingsRequest(StrictBody):
    input: Texts
    spans: Batch[list[tuple[int, int]]] | None = None
    layer: int = -1
    tokens: bool = Field(True, description="False returns only the spans' vectors.")
    input_type: str | None = None
    model: str | None = None


class SpanEmbedding(TypedDict):
    start: int
    end: int
    embedding: Vector


class TokenEmbedding(SpanEmbedding):
    text: str


class TextEmbeddings(TypedDict):
    tokens: list[TokenEmbedding]
    spans: list[SpanEmbedding]


class TokenEmbeddingsReply(TypedDict):
    model: str
    data: list[TextEmbeddings]


@router.post("/token-embeddings", response_model=TokenEmbeddingsReply)
def token_embeddings(body: TokenEmbeddingsRequest, models: Models) -> Response:
    """A vector for each token, and the mean vector of each span. Offsets count code points."""
    spans = body.spans or [[] for _ in body.input]
    if len(spans) != len(body.input):
        raise InvalidInputError(f"spans must hold one list for each of {len(body.input)} texts.")
    if sum(map(len, spans)) > MAX_TOKEN_VECTORS:
        raise TooLargeError(
            f"A request may hold {MAX_TOKEN_VECTORS:,} spans. Send smaller requests."
        )
    model = models.find(Model, body.model)
    current_caller().token_limit = MAX_TOKEN_VECTORS
    texts = model.token_vectors(body.input, layer=body.layer, input_type=body.input_type)
    data = [
        TextEmbeddings(
            tokens=_tokens(text) if body.tokens else [],
            spans=[SpanEmbedding(start=a, end=b, embedding=text.span(a, b)) for a, b in wanted],
        )
        for text, wanted in zip(texts, spans, strict=True)
    ]
    used = Result(tokens=0, truncated=[], prompt=model.prompt(body.input_type)[0])
    return reply(TokenEmbeddingsReply(model=model.name, data=data), used)


def _tokens(text: TokenVectors) -> list[TokenEmbedding]:
    return [
        TokenEmbedding(text=text.text[start:end], start=start, end=end, embedding=vector)
        for (start, end), vector in zip(text.offsets, text.vectors, strict=True)
    ]


class ClassifyRequest(StrictBody):
    input: _TextsOrPairs
    top_k: TopK | None = None
    raw_scores: bool = False
    truncate: bool = True
    model: str | None = None


class ClassifyReply(TypedDict):
    model: str
    data: list[list[Label]]
    truncated: list[int]


@router.post("/classify", response_model=ClassifyReply)
def classify(body: ClassifyRequest, models: Models) -> Response:
    """For each text or pair, the labels, best first."""
    classifier = models.find(Classifier, body.model)
    activation: Any = "identity" if body.raw_scores else None
    result = classifier.classify(body.input, truncate=body.truncate, activation=activation)
    data = [labels[: body.top_k] for labels in result.labels]
    return reply(
        ClassifyReply(model=classifier.name, data=data, truncated=result.truncated), result
    )


class TagRequest(StrictBody):
    input: Texts
    aggregation: Aggregation = "first"
    model: str | None = None


class TagReply(TypedDict):
    model: str
    data: list[list[Tag]]


@router.post("/tag", response_model=TagReply)
def tag(body: TagRequest, models: Models) -> Response:
    """Each text's entities or, from ELECTRA, each token's chance of having been replaced."""
    tagger = models.find(Tagger, body.model)
    data = tagger.tag(body.input, aggregation=body.aggregation)
    return reply(TagReply(model=tagger.name, data=data))


class AnswerRequest(StrictBody):
    question: Text
    context: Text
    top_k: TopK = 1
    max_answer_tokens: Positive = 15
    model: str | None = None


class AnswerReply(TypedDict):
    model: str
    data: list[Answer]


@router.post("/answer", response_model=AnswerReply)
def answer(body: AnswerRequest, models: Models) -> Response:
    """The spans of the context that best answer the question."""
    answerer = models.find(Answerer, body.model)
    data = answerer.answer(
        body.question, body.context, top_k=body.top_k, max_answer_tokens=body.max_answer_tokens
    )
    return reply(AnswerReply(model=answerer.name, data=data))
