"""The plans that use a model."""

import base64
import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal, TypeVar

import numpy as np

from galvan_client.batches import BATCH_SIZE, Items, in_batches
from galvan_client.errors import InvalidInputError, TruncationWarning
from galvan_client.requests import Call, Plan, Server
from galvan_client.results import Floats, Label, Model, Ranked, Result, Span, Tag, TokenEmbeddings

T = TypeVar("T")


class _Reply(Result, frozen=True):
    truncated: list[int] = []


class _Rows(_Reply, frozen=True):
    data: list[dict[str, Any]]


class _Ranking(_Reply, frozen=True):
    results: list[dict[str, Any]]


class _Labels(_Reply, frozen=True):
    data: list[list[Label]]


def models(server: Server) -> Plan[list[Model]]:
    """The served models."""
    return server.ask(Call("GET", "/v1/models"), list[Model], "data")


def embed(
    server: Server,
    texts: str | Items[str],
    *,
    model: str | None = None,
    input_type: str | None = None,
    dimensions: int | None = None,
    normalize: bool = True,
    truncate: bool = True,
    batch_size: int = BATCH_SIZE,
    progress: bool | None = None,
) -> Plan[Floats]:
    """A row for each text; for one string, its vector. Give queries `input_type="query"`."""
    body = {"model": model, "input_type": input_type, "dimensions": dimensions}
    options = body | {"normalize": normalize, "truncate": truncate, "encoding_format": "base64"}
    cut = list[int]()

    def send(batch: list[str], start: int) -> Plan[Floats]:
        if not all(isinstance(text, str) for text in batch):  # numbers would pass for token ids
            raise InvalidInputError("Every text must be a string.")
        call = Call("POST", "/v1/embeddings", {"input": batch, **options})
        reply = yield from server.ask(call, _Rows)
        cut.extend(start + place for place in reply.truncated)
        raw = b"".join(base64.b64decode(row["embedding"]) for row in reply.data)
        return np.frombuffer(raw, "<f4").reshape(len(batch), -1)

    parts = yield from in_batches(_listed(texts), send, batch_size, progress)
    _warn(cut)
    vectors = np.concatenate(parts) if parts else np.empty((0, dimensions or 0), np.float32)
    return vectors[0] if isinstance(texts, str) else vectors


def token_embeddings(
    server: Server,
    texts: str | Items[str],
    *,
    spans: Sequence[Sequence[tuple[int, int]]] | None = None,
    layer: int = -1,
    tokens: bool = True,
    model: str | None = None,
    input_type: str | None = None,
    batch_size: int = 32,
    progress: bool | None = None,
) -> Plan[list[TokenEmbeddings]]:
    """For each text, a vector for each token, and one for each of that text's `spans`."""
    options = {"layer": layer, "tokens": tokens, "model": model, "input_type": input_type}

    def send(batch: list[str], start: int) -> Plan[list[TokenEmbeddings]]:
        own = None if spans is None else spans[start : start + len(batch)]
        call = Call("POST", "/v1/token-embeddings", {"input": batch, "spans": own, **options})
        return list(map(_token_embeddings, (yield from server.ask(call, _Rows)).data))

    found = list(chain(*(yield from in_batches(_listed(texts), send, batch_size, progress))))
    if spans is not None and len(spans) != len(found):
        raise InvalidInputError(f"spans must hold one list for each of {len(found)} texts.")
    return found


def _token_embeddings(row: dict[str, Any]) -> TokenEmbeddings:
    tokens, spans = row["tokens"], row["spans"]
    rows = [one["embedding"] for one in tokens + spans]
    vectors = np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)
    return TokenEmbeddings(
        tokens=[token["text"] for token in tokens],
        offsets=[(token["start"], token["end"]) for token in tokens],
        vectors=vectors[: len(tokens)],
        spans=vectors[len(tokens) :],
    )


def rerank(
    server: Server,
    query: str,
    documents: Items[str],
    *,
    top_n: int | None = None,
    model: str | None = None,
    raw_scores: bool = False,
    truncate: bool = True,
    batch_size: int = BATCH_SIZE,
    progress: bool | None = None,
) -> Plan[list[Ranked]]:
    """The documents by relevance to the query, best first."""
    options = {"top_n": top_n, "model": model, "raw_scores": raw_scores, "truncate": truncate}
    cut = list[int]()

    def send(batch: list[str], start: int) -> Plan[list[Ranked]]:
        call = Call("POST", "/v1/rerank", {"query": query, "documents": batch, **options})
        reply = yield from server.ask(call, _Ranking)
        cut.extend(start + place for place in reply.truncated)
        scores = {one["index"]: one["relevance_score"] for one in reply.results}
        return [Ranked(index=start + i, score=score, text=batch[i]) for i, score in scores.items()]

    parts = yield from in_batches(_listed(documents), send, batch_size, progress)
    _warn(cut)
    return sorted(chain(*parts), key=lambda one: -one.score)[:top_n]


def classify(
    server: Server,
    inputs: str | Items[str | tuple[str, str]],
    *,
    top_k: int | None = None,
    model: str | None = None,
    raw_scores: bool = False,
    truncate: bool = True,
    batch_size: int = BATCH_SIZE,
    progress: bool | None = None,
) -> Plan[list[list[Label]]]:
    """For each text or pair of texts, the labels, best first."""
    options = {"top_k": top_k, "model": model, "raw_scores": raw_scores, "truncate": truncate}
    cut = list[int]()

    def send(batch: list[str | tuple[str, str]], start: int) -> Plan[list[list[Label]]]:
        call = Call("POST", "/v1/classify", {"input": batch, **options})
        reply = yield from server.ask(call, _Labels)
        cut.extend(start + place for place in reply.truncated)
        return reply.data

    parts = yield from in_batches(_listed(inputs), send, batch_size, progress)
    _warn(cut)
    return list(chain(*parts))


def tag(
    server: Server,
    texts: str | Items[str],
    *,
    aggregation: Literal["first", "average", "max", "simple", "none"] = "first",
    model: str | None = None,
    batch_size: int = BATCH_SIZE,
    progress: bool | None = None,
) -> Plan[list[list[Tag]]]:
    """For each text, its labelled spans."""

    def send(batch: list[str], _: int) -> Plan[list[list[Tag]]]:
        body = {"input": batch, "aggregation": aggregation, "model": model}
        return server.ask(Call("POST", "/v1/tag", body), list[list[Tag]], "data")

    return list(chain(*(yield from in_batches(_listed(texts), send, batch_size, progress))))


def answer(
    server: Server,
    question: str,
    context: str,
    *,
    top_k: int = 1,
    max_answer_tokens: int | None = None,
    model: str | None = None,
) -> Plan[list[Span]]:
    """The spans of the context that best answer the question."""
    options = {"top_k": top_k, "max_answer_tokens": max_answer_tokens, "model": model}
    body = {"question": question, "context": context, **options}
    return server.ask(Call("POST", "/v1/answer", body), list[Span], "data")


def _listed(items: str | Items[T]) -> Items[Any]:
    return [items] if isinstance(items, str) else items


def _warn(cut: list[int]) -> None:
    if cut:
        message = (
            f"Inputs cut to the model's limit: {len(cut):,}, the first at position {cut[0]:,}. "
            "Split long texts, or pass truncate=False to have them refused."
        )
        warnings.warn(message, TruncationWarning, stacklevel=5)  # the line that called the client
