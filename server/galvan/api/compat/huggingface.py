"""`POST /`, where Hugging Face's clients send every task and the model decides which it is."""

from typing import Any, Literal, TypeVar

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from galvan.api.compat import tei
from galvan.api.model_routing import Models
from galvan.api.routes import contextual
from galvan.api.schemas import Body, Positive, Text, Texts, make_router, reply
from galvan.engine import Answerer, Embedder, Model, Tag, Tagger
from galvan.engine.tasks.tag import Aggregation

router = make_router("Hugging Face")

BodyT = TypeVar("BodyT", bound=Body)


class Parameters(Body):
    top_k: contextual.TopK | None = None
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None
    aggregation_strategy: Aggregation = "simple"
    max_answer_len: Positive = 15


class Task(Body):
    model: str | None = None
    parameters: Parameters = Parameters()


class TextsTask(Task):
    inputs: Texts


class Question(Body):
    question: Text
    context: Text


class QuestionTask(Task):
    inputs: Question


_Reply = list[Any] | dict[str, Any]  # the task decides the rest


@router.post("/", response_model=_Reply)
@router.post("/invocations", response_model=_Reply)
def infer(body: dict[str, Any], models: Models) -> Response:
    """Feature extraction, similarity, reranking, classification, tagging or answering."""
    inputs, task = body.get("inputs"), _parse(Task, body)
    if body.get("query") is not None:
        return tei.rerank(_parse(tei.TeiRerankRequest, body), models)
    if isinstance(inputs, dict) and inputs.get("question") is not None:
        return _answer(_parse(QuestionTask, body), models)
    if isinstance(inputs, dict):
        return tei.similarity(_parse(tei.SimilarityRequest, body), models)
    model = models.find(Model, task.model)
    if isinstance(model, Embedder):
        return tei.embed(_parse(tei.EmbedRequest, body), models)
    if isinstance(model, Tagger):
        return _tag(_parse(TextsTask, body), model, nested=isinstance(inputs, list))
    return _classify(body, task.parameters, models)


def _parse(kind: type[BodyT], body: dict[str, Any]) -> BodyT:
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        problems = [{**problem, "loc": ("body", *problem["loc"])} for problem in error.errors()]
        raise RequestValidationError(problems) from error


def _classify(body: dict[str, Any], parameters: Parameters, models: Models) -> Response:
    """Unlike on /predict, a list of texts is a batch, and the reply is always nested."""
    inputs = body.get("inputs")
    listed = inputs if isinstance(inputs, list) else [inputs]
    rows: list[Any] = [one if isinstance(one, list) else [one] for one in listed]
    function = parameters.function_to_apply
    request = _parse(tei.PredictRequest, body | {"inputs": rows})
    result = tei.classify(request, rows, models, "identity" if function == "none" else function)
    return reply([labels[: parameters.top_k] for labels in result.labels], result)


def _tag(task: TextsTask, tagger: Tagger, *, nested: bool) -> Response:
    aggregation = task.parameters.aggregation_strategy
    key = "entity" if aggregation == "none" else "entity_group"

    def entity(tag: Tag) -> dict[str, Any]:
        return {
            key: tag.label,
            "score": tag.score,
            "word": tag.text,
            "start": tag.start,
            "end": tag.end,
        }

    found = [list(map(entity, tags)) for tags in tagger.tag(task.inputs, aggregation=aggregation)]
    return reply(found if nested else found[0])


def _answer(task: QuestionTask, models: Models) -> Response:
    top_k = task.parameters.top_k or 1
    answers = models.find(Answerer, task.model).answer(
        task.inputs.question,
        task.inputs.context,
        top_k=top_k,
        max_answer_tokens=task.parameters.max_answer_len,
    )
    found = [{"answer": a.text, "score": a.score, "start": a.start, "end": a.end} for a in answers]
    return reply(found[0] if top_k == 1 and found else found)
