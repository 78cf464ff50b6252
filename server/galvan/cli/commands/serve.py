"""`galvan serve`"""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from galvan import defaults
from galvan.api.settings import ServerSettings
from galvan.cli.options import common as flags
from galvan.cli.terminal import log_as_json
from galvan_core.support.errors import InvalidInputError
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")


def _flag(variable: str, panel: str | None, text: str, **more: Any) -> Any:
    return Option(envvar=f"GALVAN_{variable}", help=text, rich_help_panel=panel, **more)


_ACCESS, _CAPACITY = "Access", "Capacity"


def serve(
    model: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]MODEL",
            help="A hub name, checkpoint folder or bundle. Repeat it to serve several, or list "
            "them with commas in GALVAN_MODEL. The overrides apply to the first.",
            show_default=f"{defaults.EMBEDDER} and {defaults.RERANKER}",
        ),
    ] = None,
    data: flags.Data = defaults.DATA,
    host: Annotated[str, _flag("HOST", None, "The address to bind.")] = "127.0.0.1",
    port: Annotated[int, _flag("PORT", None, "0 takes a free one.", min=0, max=65535)] = 8000,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    log_format: Annotated[
        Literal["text", "json"], _flag("LOG_FORMAT", None, "json also logs every request.")
    ] = "text",
    token_ids: Annotated[
        bool, _flag("TOKEN_IDS", None, "Download OpenAI's vocabulary once, to read its token ids.")
    ] = True,
    task: flags.Task = None,
    pooling: flags.Pooling = None,
    max_length: flags.MaxLength = None,
    query_prompt: flags.QueryPrompt = None,
    document_prompt: flags.DocumentPrompt = None,
    api_key: Annotated[list[str] | None, _flag("API_KEY", _ACCESS, "A key for everything.")] = None,
    read_key: Annotated[
        list[str] | None, _flag("READ_KEY", _ACCESS, "A key that cannot change collections.")
    ] = None,
    allowed_host: Annotated[
        list[str] | None,
        _flag("ALLOWED_HOST", _ACCESS, "With no key, a host name under which collections answer."),
    ] = None,
    cors_origin: Annotated[
        list[str] | None, _flag("CORS_ORIGIN", _ACCESS, "A site whose pages may call the server.")
    ] = None,
    workers: Annotated[
        int | None, _flag("WORKERS", _CAPACITY, "By default one a core, or one for a GPU.", min=1)
    ] = None,
    lone_threads: Annotated[
        int | None,
        _flag("LONE_THREADS", _CAPACITY, "For a lone request; by default up to 4.", min=1),
    ] = None,
    batch_tokens: Annotated[
        int | None, _flag("BATCH_TOKENS", _CAPACITY, "By default 256, or 8192 on a GPU.", min=1)
    ] = None,
    queue_tokens: Annotated[
        int, _flag("QUEUE_TOKENS", _CAPACITY, "With this many waiting, reply 429.", min=1)
    ] = defaults.QUEUE_TOKENS,
    cache_mb: Annotated[
        int, _flag("CACHE_MB", _CAPACITY, "The result cache; 0 switches it off.", min=0)
    ] = defaults.CACHE_MB,
    max_body_mb: Annotated[
        int, _flag("MAX_BODY_MB", _CAPACITY, "The largest request.", min=1)
    ] = ServerSettings.max_body_bytes // 2**20,
    max_upload_mb: Annotated[
        int, _flag("MAX_UPLOAD_MB", _CAPACITY, "The largest file for a job.", min=1)
    ] = ServerSettings.max_upload_bytes // 2**20,
    max_requests: Annotated[
        int, _flag("MAX_REQUESTS", _CAPACITY, "Requests in progress at once.", min=1)
    ] = ServerSettings.max_requests,
    index_threads: Annotated[
        int, _flag("INDEX_THREADS", _CAPACITY, "FAISS's threads for building an index.", min=1)
    ] = 1,
    arena: Annotated[
        bool, _flag("ARENA", _CAPACITY, "Keep working memory between batches, for speed.")
    ] = True,
) -> None:
    """Serve models and collections over HTTP."""
    from galvan.api.app import create_app
    from galvan.api.middleware.access import exposure_warning
    from galvan.api.server import Server, address, listen
    from galvan.engine import Engine, EngineSettings
    from galvan.search import Database, IndexSettings

    if log_format == "json":
        log_as_json()
    if not all(key.strip() for key in (*(api_key or ()), *(read_key or ()))):
        raise InvalidInputError("An API key is empty. Check the variable that should hold it.")
    settings = ServerSettings(
        api_keys=tuple(api_key or ()),
        read_keys=tuple(read_key or ()),
        allowed_hosts=tuple(allowed_host or ()),
        cors_origins=tuple(origin.rstrip("/") for origin in cors_origin or ()),
        max_body_bytes=max_body_mb * 2**20,
        max_upload_bytes=max_upload_mb * 2**20,
        max_requests=max_requests,
        token_ids=token_ids,
    )
    capacity = EngineSettings(
        device=device,
        workers=workers,
        lone_threads=lone_threads,
        batch_tokens=batch_tokens,
        queue_tokens=queue_tokens,
        cache_mb=cache_mb,
        arena=arena,
    )
    options = ExportOptions(
        precision=precision,
        task=task,
        pooling=pooling,
        max_length=max_length,
        prompts=flags.prompts(query_prompt, document_prompt),
    )
    # uvicorn raises the signal again once requests are finished; the collections must still close.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        listen(host, port) as listener,
        Engine(settings=capacity) as engine,
        Database(data, engine, index=IndexSettings(threads=index_threads)) as database,
    ):
        for name, source in map(_name_and_source, model or _listed_models() or defaults.MODELS):
            log.info("Loaded %s", engine.load(source, name=name, options=options))
            options = ExportOptions(precision=precision)
        if warning := exposure_warning(host, settings):
            log.warning("Warning: %s", warning)
        server = Server(create_app(engine, database, settings))
        log.info("Serving on %s (console at /ui, routes at /docs)", address(listener))
        server.run([listener])


def _listed_models() -> list[str]:
    """Split at commas, where typer would split at spaces, which paths can hold."""
    return [part.strip() for part in os.environ.get("GALVAN_MODEL", "").split(",") if part.strip()]


def _name_and_source(entry: str) -> tuple[str | None, str]:
    name, equals, source = entry.partition("=")
    return (name, source) if equals and not Path(entry).is_dir() else (None, entry)
