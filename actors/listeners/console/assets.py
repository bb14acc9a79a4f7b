"""The console's own files: styles, scripts, icons, the service worker and the manifest."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from quart import Blueprint, Response, request

from actors.listeners.console.exchange import json_response, root
from archond.errors import NotFound

routes = Blueprint("assets", __name__)

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".png": "image/png",
    ".svg": "image/svg+xml",
}


class _Asset(NamedTuple):
    content: bytes
    content_type: str
    version: str


def asset_url(name: str) -> str:
    return f"{root()}/static/{name}?v={_assets()[name].version}"


@routes.get("/static/<path:name>")
async def static(name: str) -> Response:
    if (asset := _assets().get(name)) is None:
        raise NotFound("Not found")
    is_current = request.args.get("v") == asset.version
    caching = "max-age=31536000, immutable" if is_current else "no-cache"
    return Response(asset.content, 200, {"Cache-Control": caching}, content_type=asset.content_type)


@routes.get("/service-worker.js")
async def service_worker() -> Response:
    """A worker's scope is the folder that it is served from."""
    return await static("service-worker.js")


@routes.get("/manifest.json")
async def manifest() -> Response:
    icons = [
        {"src": asset_url(f"icon-{size}.png"), "sizes": f"{size}x{size}", "purpose": "any maskable"}
        for size in (192, 512)
    ]
    response = json_response(
        {
            **dict.fromkeys(("name", "short_name"), "archond"),
            **dict.fromkeys(("id", "start_url", "scope"), f"{root()}/"),
            **dict.fromkeys(("background_color", "theme_color"), "#12151a"),
            "display": "standalone",
            "icons": icons,
        }
    )
    response.content_type = "application/manifest+json"
    return response


@cache
def _assets() -> dict[str, _Asset]:
    """A request only ever picks from this table, and so can't name any other file."""
    files = {path: path.read_bytes() for path in _FOLDER.rglob("*") if path.suffix in _TYPES}
    return {
        str(path.relative_to(_FOLDER)): _Asset(
            content, _TYPES[path.suffix], hashlib.sha256(content).hexdigest()[:12]
        )
        for path, content in files.items()
    }
