"""`galvan serve`"""

import logging
from typing import Annotated

from typer import Option

from galvan import defaults
from galvan.cli.options import Data

log = logging.getLogger("galvan")


def serve(
    model: Annotated[
        list[str] | None,
        Option(
            envvar="GALVAN_MODEL",
            metavar="[NAME=]MODEL",
            help="A hub name, checkpoint folder or bundle. Repeat it to serve several.",
            show_default=f"{defaults.EMBEDDER} and {defaults.RERANKER}",
        ),
    ] = None,
    data: Data = defaults.DATA,
    host: Annotated[str, Option(envvar="GALVAN_HOST", help="The address to bind.")] = "127.0.0.1",
    port: Annotated[int, Option(envvar="GALVAN_PORT", min=0, max=65535)] = 8000,
) -> None:
    """Serve models and collections over HTTP."""
    from galvan.api.app import create_app
    from galvan.api.server import address, listen, make_server
    from galvan.engine import Engine
    from galvan.search import Database

    with listen(host, port) as listener, Engine() as engine, Database(data, engine) as database:
        for entry in model or (defaults.EMBEDDER, defaults.RERANKER):
            name, _, source = entry.partition("=") if "=" in entry else ("", "", entry)
            loaded = engine.load(source, name=name)
            log.info("Loaded %s (%s, %s)", loaded.name, loaded.kind, loaded.manifest.precision)
        server = make_server(create_app(engine, database))
        log.info("Serving on %s (routes at /docs)", address(listener))
        server.run([listener])
