"""Serve styles and scripts from memory. A URL contains a content hash, so it can be cached permanently."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from litestar import Request, Response, get
from litestar.params import FromPath

from burnwarden.domain.errors import NotFoundError

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def _load_assets() -> dict[str, bytes]:
    static = files(__package__) / "static"
    paths = (*static.iterdir(), *(static / "vendor").iterdir())
    return {file.name: file.read_bytes() for file in paths if file.name.rpartition(".")[2] in _MEDIA_TYPES}


@cache
def get_asset_url(name: str) -> str:
    return f"static/{name}?v={hashlib.sha256(_load_assets()[name]).hexdigest()[:12]}"


@get("/static/{name:str}")
async def serve_asset(request: Request[Any, Any, Any], name: FromPath[str]) -> Response[bytes]:
    if name not in _load_assets():
        raise NotFoundError("there is no such file")
    # During an upgrade, a page of one version can request an asset from a replica of the other.
    is_current = get_asset_url(name).endswith(f"?{request.url.query}")
    return Response(
        _load_assets()[name],
        media_type=_MEDIA_TYPES[name.rpartition(".")[2]],
        headers={"Cache-Control": "max-age=31536000, immutable" if is_current else "no-store"},
    )
