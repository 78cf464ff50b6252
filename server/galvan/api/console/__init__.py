"""The web console: static files, which call the same routes as any other client."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

router = APIRouter(include_in_schema=False)

# Named here because Windows' own table may call a script plain text, which browsers will not run.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".jsonl": "application/jsonl",
    ".svg": "image/svg+xml",
}
_FILES = {
    f"/ui/{file.name}".removesuffix("index.html"): file
    for file in Path(__file__).with_name("static").iterdir()
    if file.suffix in _TYPES
}
CONSOLE_PATHS = frozenset({"/ui", *_FILES})

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with the next, no string can be parsed as HTML
    "trusted-types 'none'",
)
_HEADERS = {"content-security-policy": "; ".join(_POLICY), "cache-control": "no-cache"}


@router.api_route("/ui", methods=["GET", "HEAD"])
async def enter() -> Response:
    return RedirectResponse("ui/")  # relative, so that a proxy's prefix is kept


@router.api_route("/ui/{name:path}", methods=["GET", "HEAD"])
def static_file(name: str) -> Response:
    if not (file := _FILES.get(f"/ui/{name}")):
        raise HTTPException(404)
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES[file.suffix])
