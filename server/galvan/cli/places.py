"""Where a command finds collections: in a data folder, or on a running server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from galvan.errors import GalvanError
from galvan_export.options import Precision

if TYPE_CHECKING:
    from galvan.search import Database


@contextmanager
def local(data: Path, precision: Precision | None, device: str) -> Iterator["Database"]:
    from galvan.engine import Engine, EngineSettings
    from galvan.search import Database

    with (
        Engine(settings=EngineSettings(device=device)) as engine,
        Database(data, engine, load_models=True, precision=precision) as database,
    ):
        yield database


class Remote:
    def __init__(self, url: str, api_key: str | None) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        self._headers = {"authorization": f"Bearer {api_key}"} if api_key else {}

    def collection(self, method: str, name: str, route: str = "", **request: Any) -> Any:
        return self.call(method, f"/v1/collections/{quote(name, safe='')}{route}", **request)

    def call(self, method: str, path: str, **request: Any) -> Any:
        import httpx

        try:
            timeout = httpx.Timeout(None, connect=10)
            reply = httpx.request(
                method, self._url + path, headers=self._headers, timeout=timeout, **request
            )
            content = reply.json()
            if reply.is_error:
                raise GalvanError(content["error"]["message"])
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise GalvanError(f"Cannot reach {self._url} ({error}). Is it serving?") from error
        except (ValueError, KeyError, TypeError) as error:
            raise GalvanError(
                f"{self._url} does not answer as Galvan does. Check --url."
            ) from error
        return content
