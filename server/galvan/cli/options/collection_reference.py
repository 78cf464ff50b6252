"""Where a command finds collections: in a data folder, or on a running server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from galvan_core.bundle.choices import Precision, RuntimeName
from galvan_core.support.errors import GalvanError

if TYPE_CHECKING:
    from galvan.search import Database
    from galvan_client import Client


@contextmanager
def open_database(
    data: Path, precision: Precision | None, device: str, runtime: RuntimeName
) -> Iterator["Database"]:
    from galvan.engine import Engine, EngineSettings
    from galvan.search import Database

    with (
        Engine(settings=EngineSettings(device=device, runtime=runtime)) as engine,
        Database(data, engine, load_models=True, precision=precision) as database,
    ):
        yield database


@contextmanager
def connect(url: str, api_key: str | None) -> Iterator["Client"]:
    import galvan_client

    try:
        # There are few retries, so that a mistyped --url is reported at once.
        with galvan_client.Client(url, api_key=api_key, timeout=None, retries=3) as client:
            yield client
    except galvan_client.GalvanError as error:
        raise GalvanError(str(error)) from error
