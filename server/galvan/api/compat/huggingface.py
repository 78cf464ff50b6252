"""Hugging Face's inference route. Its clients send every task to `POST /`."""

from typing import Any, Literal, TypeVar

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from galvan.api.compat import tei
from galvan.api.errors import tei_error
from galvan.api.model_routing import Models
from galvan.api.responses import json_response
from galvan.api.routers import make_router
from galvan.api.routes.contextual import AnswerRequest
from galvan.api.schemas import Batch, Body, Positive, Texts, TopK
from galvan.api.settings import MAX_TOKEN_VECTORS
from galvan.engine import Answerer, Embedder, Model, MultiEmbedder, SparseEmbedder, Tag, Tagger
from galvan.engine.caller import current_caller
from galvan.engine.tasks.answer import MAX_ANSWER_TOKENS
from galvan.engine.tasks.tag import Aggregation

router = make_router("Hugging Face")
error_format = tei_error

BodyT = TypeVar("BodyT", bound=Body)
_AnyReply = list[Any] | dict[str, Any]


class Parameters(Body):
    top_k: TopK | None = None
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None
    aggregation_strategy: Aggregation = "simple"
    max_answer_len: Positive = MAX_ANSWER_TOKENS


class InferenceRequest(Body):
    """The fields that can be validated before the task is known."""

    model: str | None = None
    parameters: Parameters = Parameters()


class _BatchRequest(Body):
    inputs: Batch[Any]


class TokenClassificationRequest(Body):
    inputs: Texts


@router.post("/", response_model=_AnyReply)
@router.post("/invocations", response_model=_AnyReply)
def infer(body: dict[str, Any], models: Models) -> Response:
    """Embed, compare, rerank, classify, tag or answer. The body and the model decide which."""
    request = _validate(InferenceRequest, body)
    inputs = body.get("inputs")
    if body.get("query") is not None:
        return tei.rerank(_validate(tei.TeiRerankRequest, body), models)
    if isinstance(inputs, dict) and inputs.get("question") is not None:
        return _answer(inputs, request, models)
    if isinstance(inputs, dict):
        return tei.similarity(_validate(tei.SimilarityRequest, body), models)

    model = models.find(Model, request.model)
    if isinstance(model, Embedder):
        return tei.embed(_validate(tei.EmbedRequest, body), models)
    if isinstance(model, SparseEmbedder):
        return tei.embed_sparse(_validate(tei.EmbedSparseRequest, body), models)
    if isinstance(model, MultiEmbedder):
        return _embed_tokens(_validate(tei.EmbedRequest, body), model)
    if isinstance(model, Tagger):
        return _tag(body, request.parameters, model)
    return _classify(body, request.parameters, models)


def _validate(
    schema: type[BodyT], fields: dict[str, Any], location: tuple[str, ...] = ("body",)
) -> BodyT:
    """Validate a part of the request, and report its errors as FastAPI would."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problems = [{**problem, "loc": location + problem["loc"]} for problem in error.errors()]
        raise RequestValidationError(problems) from error


def _embed_tokens(request: tei.EmbedRequest, embedder: MultiEmbedder) -> Response:
    current_caller().token_limit = MAX_TOKEN_VECTORS
    texts = tei.input_texts(request, embedder)
    result = embedder.embed(texts, input_type=request.prompt_name, truncate=request.truncation)
    return json_response(result.vectors, result)


def _classify(body: dict[str, Any], parameters: Parameters, models: Models) -> Response:
    """Unlike on /predict, a list of texts is a batch, and the reply is always a list of lists."""
    inputs = body.get("inputs")
    items = _validate(_BatchRequest, body).inputs if isinstance(inputs, list) else [inputs]
    batch: list[Any] = [item if isinstance(item, list) else [item] for item in items]
    request = _validate(tei.PredictRequest, body | {"inputs": batch})
    function = parameters.function_to_apply
    result = tei.classify(request, batch, models, "identity" if function == "none" else function)
    return json_response([labels[: parameters.top_k] for labels in result.labels], result)


def _tag(body: dict[str, Any], parameters: Parameters, tagger: Tagger) -> Response:
    texts = _validate(TokenClassificationRequest, body).inputs
    aggregation = parameters.aggregation_strategy
    entities = []
    for tags in tagger.tag(texts, aggregation=aggregation):
        entities.append([_entity(tag, aggregation) for tag in tags])
    is_batch = isinstance(body["inputs"], list)
    return json_response(entities if is_batch else entities[0])


def _entity(tag: Tag, aggregation: Aggregation) -> dict[str, Any]:
    label_key = "entity" if aggregation == "none" else "entity_group"
    return {
        label_key: tag.label,
        "score": tag.score,
        "word": tag.text,
        "start": tag.start,
        "end": tag.end,
    }


def _answer(inputs: dict[str, Any], request: InferenceRequest, models: Models) -> Response:
    # AnswerRequest refuses unknown fields, but this protocol ignores them.
    known_fields = {"question": inputs["question"], "context": inputs.get("context")}
    asked = _validate(AnswerRequest, known_fields, location=("body", "inputs"))
    top_k = request.parameters.top_k or 1
    answers = models.find(Answerer, request.model).answer(
        asked.question,
        asked.context,
        top_k=top_k,
        max_answer_tokens=request.parameters.max_answer_len,
    )
    content = [
        {"answer": answer.text, "score": answer.score, "start": answer.start, "end": answer.end}
        for answer in answers
    ]
    return json_response(content[0] if top_k == 1 and content else content)
