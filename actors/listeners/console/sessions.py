"""Signing a browser in and out. `static/session.js` explains its two ways of keeping a session."""

import re
from urllib.parse import quote

from quart import Blueprint, Response, g, request

from actors.listeners.console.exchange import json_response, root, runtime, see_other
from actors.listeners.console.guard import cookie_name, is_behind_password, session_secrets
from actors.listeners.console.rendering import render
from archond.errors import Forbidden
from archond.operations.admin import authentication
from archond.system.control_socket import ErrorBody

routes = Blueprint("sessions", __name__)

_COOKIE_SECONDS = 400 * 86400
"""As long as browsers allow. The journal decides when the session ends."""
_OWN_PAGE = re.compile(r"(/|(/[\w.%~-]+)+)(\?[!-~]*)?", re.ASCII)

# Each browser's User-Agent also names those that it descends from, so the first match counts.
_BROWSERS = {
    r"Edg\w*/": "Edge",
    r"OPR/": "Opera",
    r"Firefox/|FxiOS/": "Firefox",
    r"Chrome/|CriOS/": "Chrome",
    r"AppleWebKit/": "Safari",
}
_SYSTEMS = {
    **{name: name for name in ("iPhone", "iPad", "Android", "Windows")},
    "Macintosh": "a Mac",
    "CrOS": "ChromeOS",
    "Linux": "Linux",
}


@routes.get("/sign-in")
async def ask_for_link() -> Response:
    return _page(200, request.args.get("back", ""))


@routes.post("/sign-in")
async def sign_in() -> Response:
    form = await request.form
    link = form.get("link", "").strip().rpartition("#")[2]
    earlier = [*session_secrets(), *filter(None, [form.get("previous")])]
    name = device_name(request.headers.get("User-Agent", ""))
    session = await authentication.sign_in(runtime(), link, name, earlier)
    if request.headers.get("Accept") == "application/json":
        return _without_cookies(
            json_response({"id": session.credential.id, "secret": session.secret})
        )
    response = _without_cookies(see_other(_own_page(form.get("back", ""))))
    response.set_cookie(
        cookie_name(),
        session.secret,
        max_age=_COOKIE_SECONDS,
        path=root() or "/",
        secure=request.headers.get("Origin", "").startswith("https:"),
        httponly=True,
        samesite="Lax",  # Strict would sign out whoever follows a link in a chat message.
    )
    return response


@routes.post("/session")
async def teach() -> Response:
    """Challenges until the browser sends this session, which it then remembers for all addresses
    in the same folder. A second challenge would make it ask the person for a password, so a session
    that has ended gets 403."""
    session_id = request.args.get("id", "")
    if not request.authorization or request.authorization.get("username") != session_id:
        return Response(b"", 401, {"WWW-Authenticate": f'Basic realm="archond{quote(root())}"'})
    if g.caller is None or g.caller.credential_id != session_id:
        raise Forbidden("That session has ended")
    return Response(b"", 204)


@routes.post("/sign-out")
async def sign_out() -> Response:
    await authentication.sign_out(runtime(), session_secrets())
    return _without_cookies(see_other("/sign-in"))


def sign_in_page(refusal: ErrorBody) -> Response:
    """Stands in for the page that was asked for, and leads back to it."""
    if request.path == "/sign-in":
        return _page(401, "/", refusal=refusal)
    query = request.query_string.decode("latin-1")
    asked = quote(request.path) + (f"?{query}" if query else "")
    return _page(401, asked if request.method == "GET" else "/")


def _page(status: int, back: str, **more: object) -> Response:
    facts = {"refused": status == 401, "behind_password": is_behind_password()}
    facts["by_cookie"] = g.get("by_cookie", False)
    return render("sign_in", status, back=_own_page(back), **facts, **more)


def _own_page(back: str) -> str:
    return back if _OWN_PAGE.fullmatch(back) else "/"


def _without_cookies(response: Response) -> Response:
    """Those that the request brought. One may be from before `publicUrl` had its present path."""
    parts = root().split("/")
    for depth in range(len(parts)) if cookie_name() in request.cookies else ():
        response.delete_cookie(cookie_name(), path="/".join(parts[: depth + 1]) or "/")
    return response


def device_name(user_agent: str) -> str:
    browser, system = (
        next((name for sign, name in table.items() if re.search(sign, user_agent)), None)
        for table in (_BROWSERS, _SYSTEMS)
    )
    return f"{browser} on {system}" if browser and system else browser or user_agent[:80]
