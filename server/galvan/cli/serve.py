"""`galvan serve`"""

import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Option

from galvan import defaults
from galvan.cli import options as flags
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")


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
    host: Annotated[str, Option(envvar="GALVAN_HOST", help="The address to bind.")] = "127.0.0.1",
    port: Annotated[int, Option(envvar="GALVAN_PORT", min=0, max=65535)] = 8000,
    precision: flags.Precision = None,
    device: flags.Device = "auto",
    task: flags.Task = None,
    pooling: flags.Pooling = None,
    max_length: flags.MaxLength = None,
    query_prompt: flags.QueryPrompt = None,
    document_prompt: flags.DocumentPrompt = None,
) -> None:
    """Serve models and collections over HTTP."""
    from galvan.api.app import create_app
    from galvan.api.server import address, listen, make_server
    from galvan.engine import Engine, EngineSettings
    from galvan.search import Database

    options = ExportOptions(
        precision=precision,
        task=task,
        pooling=pooling,
        max_length=max_length,
        prompts=flags.prompts(query_prompt, document_prompt),
    )
    with (
        listen(host, port) as listener,
        Engine(settings=EngineSettings(device=device)) as engine,
        Database(data, engine) as database,
    ):
        for name, source in map(
            _name_and_source, model or _listed("GALVAN_MODEL") or defaults.MODELS
        ):
            log.info("Loaded %s", engine.load(source, name=name, options=options))
            options = ExportOptions(precision=precision)
        server = make_server(create_app(engine, database))
        log.info("Serving on %s (routes at /docs)", address(listener))
        server.run([listener])


def _listed(variable: str) -> list[str]:
    """Split at commas, where typer would split at spaces, which paths can hold."""
    return [entry.strip() for entry in os.environ.get(variable, "").split(",") if entry.strip()]


def _name_and_source(entry: str) -> tuple[str | None, str]:
    name, equals, source = entry.partition("=")
    return (name, source) if equals and not Path(entry).is_dir() else (None, entry)
