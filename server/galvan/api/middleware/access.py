"""Access control: by API key or, on a server without keys, by the request's origin and host."""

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
_MONITORING_PATHS = (*HEALTH_PATHS, "/metrics")
# The console has to load before it can ask for a key.
_PUBLIC_PATHS = CONSOLE_PATHS.union(HEALTH_PATHS)


def check_access(request: Request, settings: ServerSettings) -> None:
    """This check applies to every request, before its body is read."""
    if _is_public(request):
        return
    if settings.has_keys:
        if not _has_key(request, settings.api_keys + settings.read_keys):
            raise UnauthorizedError("Send a valid API key, as 'Authorization: Bearer KEY'.")
    elif "*" not in settings.cors_origins:
        _check_origin(request, settings)


def is_monitoring(request: Request) -> bool:
    """Whether this is a health check or a scrape, which a full server must still answer."""
    return request.method in ("GET", "HEAD") and request.scope["path"] in _MONITORING_PATHS


def check_collection_access(request: Request) -> None:
    """Without keys, refuse other sites, and host names that could be used for DNS rebinding."""
    settings: ServerSettings = request.app.state.settings
    if settings.has_keys:
        return
    _check_origin(request, settings)
    host = _host_name(request.headers.get("host", ""))
    if host == "localhost" or _ip_address(host) or _is_allowed_host(host, settings):
        return
    raise ForbiddenError(
        f"With no API key, collections are not served under the host name {host!r}. "
        "Start Galvan with --api-key, or with --allowed-host for that name."
    )


def check_write_access(request: Request) -> None:
    settings: ServerSettings = request.app.state.settings
    if settings.has_keys and not _has_key(request, settings.api_keys):
        raise ForbiddenError("This API key is read-only.")


def exposure_warning(host: str, settings: ServerSettings) -> str | None:
    address = _ip_address(host)
    is_loopback = host == "localhost" or (address is not None and address.is_loopback)
    if settings.has_keys or is_loopback:
        return None
    return (
        f"Bound to {host or 'every address'} with no API key: anyone who can reach this port can "
        "use the models, and read and change every collection. Set --api-key."
    )


def _is_public(request: Request) -> bool:
    if "model" in request.scope:
        return False  # A reply under /models/{name}/ would reveal whether that model is served.
    return request.method in ("GET", "HEAD") and request.scope["path"] in _PUBLIC_PATHS


def _has_key(request: Request, keys: Iterable[str]) -> bool:
    sent_key = re.sub(r"(?i)^bearer +", "", request.headers.get("authorization", ""))
    # Digests all have one length, and every key is compared, so the time taken reveals nothing.
    sent_digest = _digest(sent_key.encode("latin-1"))
    matches = [hmac.compare_digest(sent_digest, _digest(key.encode())) for key in keys]
    return any(matches)


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _check_origin(request: Request, settings: ServerSettings) -> None:
    origin = request.headers.get("origin")
    if origin is None or origin in settings.cors_origins:
        return
    _, _, authority = origin.partition("://")
    is_same_origin = authority == request.headers.get("host")
    if authority and (is_same_origin or _is_allowed_host(_host_name(authority), settings)):
        return
    raise ForbiddenError(
        "Pages of other sites may not use this server, unless --cors-origin names the site."
    )


def _is_allowed_host(host: str, settings: ServerSettings) -> bool:
    return any(host == _host_name(allowed) for allowed in settings.allowed_hosts)


def _host_name(authority: str) -> str:
    """Remove the port, and the brackets around an IPv6 address."""
    return re.sub(r":\d*$", "", authority).strip("[]").lower()


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
