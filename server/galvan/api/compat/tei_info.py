"""TEI's routes that describe a model and its tokenizer."""

from importlib.metadata import version
from itertools import accumulate
from typing import Any

from fastapi import Request, Response
from typing_extensions import TypedDict

from galvan.api.compat.tei import Prompted
from galvan.api.model_routing import Models
from galvan.api.schemas import Batch, Body, Texts, TokenIds, make_router, reply
from galvan.api.settings import MAX_INPUTS
from galvan.engine import Model
from galvan.engine.caller import current_caller

router = make_router("TEI")


class TokenizeRequest(Prompted):
    inputs: Texts
    add_special_tokens: bool = True


class DecodeRequest(Body):
    ids: TokenIds | Batch[TokenIds]
    model: str | None = None
    skip_special_tokens: bool = True


class Token(TypedDict):
    id: int
    text: str
    special: bool
    start: int | None
    stop: int | None


@router.post("/tokenize", response_model=list[list[Token]])
def tokenize(body: TokenizeRequest, models: Models) -> Response:
    """Whole texts as tokens. As in TEI, offsets count UTF-8 bytes, a named prompt's included."""
    model = models.find(Model, body.model)
    prompt = model.prompt(body.prompt_name)[1] if body.prompt_name else ""
    texts, tokenizer, rows, count = [prompt + text for text in body.inputs], model.tokenizer, [], 0

    def special(ids: list[int]) -> list[dict[str, Any]]:
        names = {id_: tokenizer.backend.id_to_token(id_) for id_ in ids}
        fields = {"special": True, "start": None, "stop": None}
        return [{"id": i, "text": names[i]} | fields for i in ids if body.add_special_tokens]

    for text, encoding in zip(texts, tokenizer.split(texts, offsets=True), strict=True):
        current_caller().check_size(count := count + len(encoding))
        at = [0, *accumulate(len(character.encode()) for character in text)]
        tokens = [
            {"id": id_, "text": text[a:b], "special": False, "start": at[a], "stop": at[b]}
            for id_, (a, b) in zip(encoding.ids, encoding.offsets, strict=True)
        ]
        rows.append(special(tokenizer.prefix_ids) + tokens + special(tokenizer.suffix_ids))
    return reply(rows)


@router.post("/decode", response_model=list[str])
def decode(body: DecodeRequest, models: Models) -> Response:
    """The model's own token ids as text."""
    tokenizer = models.find(Model, body.model).tokenizer
    rows: Any = body.ids if body.ids and isinstance(body.ids[0], list) else [body.ids]
    current_caller().check_size(sum(map(len, rows)))
    return reply([tokenizer.decode(ids, special=not body.skip_special_tokens) for ids in rows])


@router.get("/info")
async def info(request: Request, models: Models) -> dict[str, Any]:
    """The first model, or the one in the URL."""
    model, workers = models.find(Model), models.engine.workers
    manifest = model.manifest
    return {
        "model_id": manifest.source,
        "model_sha": manifest.revision,
        "model_dtype": manifest.precision,
        "served_model_name": model.name,
        "model_type": _model_type(model),
        "max_concurrent_requests": request.app.state.settings.max_requests,
        "max_input_length": manifest.max_length,
        "max_batch_tokens": max(workers.batch_tokens, manifest.max_length),
        "max_batch_requests": None,
        "max_client_batch_size": MAX_INPUTS,
        "auto_truncate": True,
        "tokenization_workers": workers.count,
        "version": version("galvan"),
        "sha": None,
        "docker_label": None,
    }


def _model_type(model: Model) -> dict[str, Any]:
    manifest = model.manifest
    if manifest.task == "embed":
        return {"embedding": {"pooling": manifest.pooling and "+".join(manifest.pooling.modes)}}
    id2label = dict(enumerate(manifest.labels))
    label2id = {label: index for index, label in id2label.items()}
    return {model.kind: {"id2label": id2label, "label2id": label2id}}
