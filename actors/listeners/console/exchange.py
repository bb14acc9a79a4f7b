"""The current request: who sent it, how it becomes a struct, and how a struct answers it."""

from collections.abc import Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar, get_origin

import msgspec
from msgspec import Raw
from quart import Response, current_app, g, request

from actors.runtime.live import Live
from archond.config.console import console_prefix
from archond.config.files import from_json
from archond.errors import Invalid
from archond.model.values import as_value
from archond.operations.base import Context, Operation

In = TypeVar("In")
Out = TypeVar("Out")

_fields = cache(msgspec.structs.fields)


def runtime() -> Live:
    return current_app.extensions["runtime"]  # type: ignore[no-any-return]


def context() -> Context:
    return Context(runtime(), g.caller)


def root() -> str:
    """What every link, redirect and cookie path starts with."""
    return console_prefix(runtime().home)


def is_operator() -> bool:
    """Whether it came over the control socket, from the daemon's own uid."""
    return bool(request.scope["state"].get("operator"))


def wants_page() -> bool:
    is_api = request.path.startswith("/api/")
    return not is_api and "text/html" in request.headers.get("Accept", "")


async def perform(operation: Operation[In, Out], asked: In) -> Out:
    return await operation(context(), asked)


async def imported(module: str) -> Any:
    """Import what most daemons never need, in a thread, so that deliveries go on meanwhile."""
    return await runtime().offload(partial(import_module, module))


def from_query(kind: type[In], given: Mapping[str, Any]) -> In:
    """`given` holds the path's parameters. As in a form, an empty value is no value."""
    values: dict[str, Any] = {}
    for field in _fields(kind):  # type: ignore[arg-type]
        if sent := [value for value in request.args.getlist(field.encode_name) if value]:
            values[field.encode_name] = sent if get_origin(field.type) is list else sent[0]
    return from_values(kind, values | dict(given))


def from_values(kind: type[In], values: Mapping[str, Any]) -> In:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"The request: {str(error).replace('`$.', '`')}") from error


async def from_body(kind: type[In], given: Mapping[str, Any]) -> In:
    """The members stay JSON text while the path's parameters join them, so no digit is lost."""
    sent = await request.get_data() or b"{}"
    members = from_json(sent, dict[str, Raw], where="The request")
    members |= {name: as_value(value) for name, value in given.items()}
    return from_json(msgspec.json.encode(members), kind, where="The request")


def json_response(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, content_type="application/json")


def see_other(path: str) -> Response:
    return Response(b"", 303, {"Location": root() + path})
