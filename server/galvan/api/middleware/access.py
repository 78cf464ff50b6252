"""Who may ask: API keys, or with none, anything but a web page from another site."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Iterable

from starlette.requests import Request

from galvan.api.console import CONSOLE_PATHS
from galvan.api.settings import ServerSettings
from galvan_core.support.errors import ForbiddenError, UnauthorizedError

HEALTH_PATHS = ("/health", "/ping", "/")
_OPEN_PATHS = CONSOLE_PATHS.union(HEALTH_PATHS)  # the console must load to ask for a key


def check_access(request: Request, settings: ServerSettings) -> None:
    """For every request, before its body is read."""
    is_open = request.method in ("GET", "HEAD") and request.scope["path"] in _OPEN_PATHS
    if is_open and "model" not in request.scope:  # a model's own health would tell its name
        return
    if not settings.has_keys:
        if "*" not in settings.cors_origins:
            _check_origin(request, settings)
    elif not _presents(request, settings.api_keys + settings.read_keys):
        raise UnauthorizedError("Send a valid API key, as 'Authorization: Bearer KEY'.")


def may_read_collections(request: Request) -> None:
    """With no key, refuse a name that another site may have pointed at this machine."""
    settings: ServerSettings = request.app.state.settings
    if settings.has_keys:
        return
    _check_origin(request, settings)
    host = _host_name(request.headers.get("host", ""))
    if host != "localhost" and not _address(host) and not _allowed(host, settings):
        raise ForbiddenError(
            f"With no API key, collections do not answer under the name {host!r}. "
            "Start Galvan with --api-key, or with --allowed-host for that name."
        )


def may_change_collections(request: Request) -> None:
    settings: ServerSettings = request.app.state.settings
    if settings.has_keys and not _presents(request, settings.api_keys):
        raise ForbiddenError("This API key is read-only.")


def exposure_warning(host: str, settings: ServerSettings) -> str | None:
    address = _address(host)
    if settings.has_keys or host == "localhost" or (address and address.is_loopback):
        return None
    return (
        f"Bound to {host or 'every address'} with no API key: anyone who can reach this port can "
        "use the models, and read and change every collection. Set --api-key."
    )


def _presents(request: Request, keys: Iterable[str]) -> bool:
    given = re.sub(r"(?i)^bearer +", "", request.headers.get("authorization", ""))
    # Digests are of one length, and every key is tried, so the time taken tells nothing.
    digest = hashlib.sha256(given.encode("latin-1")).digest()
    return sum(hmac.compare_digest(digest, hashlib.sha256(k.encode()).digest()) for k in keys) > 0


def _check_origin(request: Request, settings: ServerSettings) -> None:
    origin = request.headers.get("origin")
    if origin is None or origin in settings.cors_origins:
        return
    site = origin.partition("://")[2]
    if site and (site == request.headers.get("host") or _allowed(_host_name(site), settings)):
        return
    raise ForbiddenError(
        "Pages of other sites may not use this server, unless --cors-origin names the site."
    )


def _allowed(host: str, settings: ServerSettings) -> bool:
    return host in map(_host_name, settings.allowed_hosts)


def _host_name(authority: str) -> str:
    return re.sub(r":\d*$", "", authority).strip("[]").lower()


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
