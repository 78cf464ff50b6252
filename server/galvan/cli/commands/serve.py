"""`galvan serve`"""

import logging
import os
import signal
import sys
from pathlib import Path

from galvan import defaults
from galvan.api.settings import MEGABYTE, ServerSettings
from galvan.cli.options import common as flags
from galvan.cli.options import server as server_flags
from galvan.cli.terminal import log_as_json
from galvan_core.support.errors import InvalidInputError
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")


def serve(
    model: server_flags.Models = None,
    data: flags.Data = defaults.DATA,
    host: server_flags.Host = "127.0.0.1",
    port: server_flags.Port = 8000,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    runtime: flags.Runtime = "auto",
    log_format: server_flags.LogFormat = "text",
    token_ids: server_flags.TokenIds = True,
    task: flags.Task = None,
    pooling: flags.Pooling = None,
    max_length: flags.MaxLength = None,
    query_prompt: flags.QueryPrompt = None,
    document_prompt: flags.DocumentPrompt = None,
    api_key: server_flags.ApiKeys = None,
    read_key: server_flags.ReadKeys = None,
    allowed_host: server_flags.AllowedHosts = None,
    cors_origin: server_flags.CorsOrigins = None,
    workers: server_flags.Workers = None,
    lone_threads: server_flags.LoneThreads = None,
    batch_tokens: server_flags.BatchTokens = None,
    queue_tokens: server_flags.QueueTokens = defaults.QUEUE_TOKENS,
    cache_mb: server_flags.CacheMb = defaults.CACHE_MB,
    max_body_mb: server_flags.MaxBodyMb = ServerSettings.max_body_bytes // MEGABYTE,
    max_upload_mb: server_flags.MaxUploadMb = ServerSettings.max_upload_bytes // MEGABYTE,
    max_requests: server_flags.MaxRequests = ServerSettings.max_requests,
    max_connections: server_flags.MaxConnections = ServerSettings.max_connections,
    request_memory_mb: server_flags.RequestMemoryMb = ServerSettings.request_memory_bytes
    // MEGABYTE,
    index_threads: server_flags.IndexThreads = 1,
    index_memory_mb: server_flags.IndexMemoryMb = None,
    arena: server_flags.Arena = True,
) -> None:
    """Serve models and collections over HTTP."""
    from galvan.api import process
    from galvan.api.app import create_app
    from galvan.api.middleware.access import exposure_warning
    from galvan.api.server import Server, address, listen
    from galvan.engine import Engine, EngineSettings
    from galvan.search import Database, IndexSettings

    process.prepare()
    if log_format == "json":
        log_as_json()
    server_settings = ServerSettings(
        api_keys=_checked_keys(api_key or []),
        read_keys=_checked_keys(read_key or []),
        allowed_hosts=tuple(allowed_host or []),
        cors_origins=tuple(origin.rstrip("/") for origin in cors_origin or []),
        max_body_bytes=max_body_mb * MEGABYTE,
        max_upload_bytes=max_upload_mb * MEGABYTE,
        max_requests=max_requests,
        max_connections=max_connections,
        request_memory_bytes=request_memory_mb * MEGABYTE,
        token_ids=token_ids,
    )
    engine_settings = EngineSettings(
        device=device,
        runtime=runtime,
        workers=workers,
        lone_threads=lone_threads,
        batch_tokens=batch_tokens,
        queue_tokens=queue_tokens,
        cache_mb=cache_mb,
        arena=arena,
    )
    index_settings = IndexSettings(threads=index_threads, memory_mb=index_memory_mb)
    first_model_options = ExportOptions(
        precision=precision,
        task=task,
        pooling=pooling,
        max_length=max_length,
        prompts=flags.prompts(query_prompt, document_prompt),
    )
    model_entries = model or _models_in_environment() or defaults.MODELS

    # uvicorn raises the signal again once it has finished its requests. Exiting by an exception
    # lets the collections close.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        listen(host, port) as listener,
        Engine(settings=engine_settings) as engine,
        Database(data, engine, index=index_settings) as database,
    ):
        for index, entry in enumerate(model_entries):
            name, source = _name_and_source(entry)
            options = first_model_options if index == 0 else ExportOptions(precision=precision)
            loaded = engine.load(source, name=name, options=options)
            log.info("Loaded %s", loaded)
        warning = exposure_warning(host, server_settings)
        if warning:
            log.warning("Warning: %s", warning)
        server = Server(create_app(engine, database, server_settings))
        log.info("Serving on %s (console at /ui, routes at /docs)", address(listener))
        process.collect_garbage_less()
        server.run([listener])


def _checked_keys(keys: list[str]) -> tuple[str, ...]:
    if not all(key.strip() for key in keys):
        raise InvalidInputError("An API key is empty. Check the variable that should hold it.")
    return tuple(keys)


def _models_in_environment() -> list[str]:
    entries = os.environ.get("GALVAN_MODEL", "").split(",")
    return [entry.strip() for entry in entries if entry.strip()]


def _name_and_source(entry: str) -> tuple[str | None, str]:
    """Split NAME=MODEL. A folder whose own name holds an equals sign is not split."""
    if "=" not in entry or Path(entry).is_dir():
        return None, entry
    name, source = entry.split("=", 1)
    return name, source
