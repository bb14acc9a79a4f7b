"""Signing a browser in and out."""

import re
from urllib.parse import quote

from quart import Blueprint, Response, request

from actors.listeners.console.exchange import root, runtime, see_other
from actors.listeners.console.guard import cookie_name
from actors.listeners.console.rendering import render
from archond.operations.admin import access
from archond.system.control_socket import ErrorBody

routes = Blueprint("sessions", __name__)

_COOKIE_SECONDS = 400 * 86400
"""As long as browsers allow. The journal decides when the session ends."""


@routes.get("/sign-in")
async def ask_for_link() -> Response:
    return render("sign_in", back="/")


@routes.post("/sign-in")
async def sign_in() -> Response:
    form = await request.form
    secret = form.get("link", "").strip().rpartition("#")[2]
    browser = re.sub(r"^Mozilla/5.0 \((.*?)\).*", r"\1", request.headers.get("User-Agent", ""))
    session = await access.sign_in(runtime(), secret, browser[:80])
    back = form.get("back", "")
    response = see_other(quote(back) if re.fullmatch(r"(/[\w-]+)+", back) else "/")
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


@routes.post("/sign-out")
async def sign_out() -> Response:
    await access.sign_out(runtime(), request.cookies.get(cookie_name(), ""))
    response = see_other("/sign-in")
    response.delete_cookie(cookie_name(), path=root() or "/")
    return response


def sign_in_page(refusal: ErrorBody) -> Response:
    """Stands in for the page that was asked for, and leads back to it."""
    if request.path == "/sign-in":
        return render("sign_in", 401, back="/", refusal=refusal)
    return render("sign_in", 401, back=request.path)
