"""Ollama's embed route."""

import time

from fastapi import Response
from typing_extensions import TypedDict

from galvan.api.errors import tei_error
from galvan.api.inline import inline_when_small
from galvan.api.model_routing import Models
from galvan.api.responses import json_response
from galvan.api.routers import make_router
from galvan.api.schemas import Body, Positive, Texts, Vector
from galvan.engine import Embedder

router = make_router("Ollama")
error_format = tei_error


class OllamaEmbedRequest(Body):
    input: Texts
    model: str | None = None
    input_type: str | None = None
    dimensions: Positive | None = None
    truncate: bool = True


class OllamaEmbedReply(TypedDict):
    model: str
    embeddings: list[Vector]
    total_duration: int
    load_duration: int
    prompt_eval_count: int
    truncated: list[int]


@router.post("/api/embed", response_model=OllamaEmbedReply)
@inline_when_small
def embed(body: OllamaEmbedRequest, models: Models) -> Response:
    """Return a unit vector for each text."""
    start = time.perf_counter_ns()
    embedder = models.find(Embedder, body.model)
    result = embedder.embed(
        body.input, input_type=body.input_type, dimensions=body.dimensions, truncate=body.truncate
    )
    content = {
        "model": embedder.name,
        "embeddings": result.vectors,
        "total_duration": time.perf_counter_ns() - start,
        "load_duration": 0,
        "prompt_eval_count": result.tokens,
        "truncated": result.truncated,
    }
    return json_response(content, result)
