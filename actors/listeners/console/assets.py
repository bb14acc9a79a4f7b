"""The console's own files: styles, scripts, icons, the service worker and the manifest."""

import hashlib
from functools import cache
from pathlib import Path

from quart import Blueprint, Response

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


def asset_url(name: str) -> str:
    """The version is a folder, so that what a script imports has it too."""
    return f"{root()}/static/{_version()}/{name}"


@routes.get("/static/<path:name>")
async def static(name: str) -> Response:
    version, _, name = name.rpartition("/")
    if (content := _assets().get(name)) is None:
        raise NotFound("Not found")
    headers = {
        "Cache-Control": "max-age=31536000, immutable" if version == _version() else "no-cache"
    }
    return Response(content, 200, headers, content_type=_TYPES[Path(name).suffix])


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
def _assets() -> dict[str, bytes]:
    """A request only ever picks from this table, and so can't name any other file."""
    files = {path.name: path.read_bytes() for path in _FOLDER.iterdir() if path.suffix in _TYPES}
    styles = [*sorted(_FOLDER.glob("styles/*.css")), *sorted(_FOLDER.glob("styles/pages/*.css"))]
    return files | {"console.css": b"\n".join(path.read_bytes() for path in styles)}


@cache
def _version() -> str:
    return hashlib.sha256(b"".join(sorted(_assets().values()))).hexdigest()[:12]
