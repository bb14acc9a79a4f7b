"""The OpenAPI document, made from the route table and the structs of its operations."""

import re
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec

from actors.listeners.console.rest import TABLE
from archond import __version__
from archond.config.binding_table import BindingTable
from archond.operations.admin.health import Health
from archond.operations.triggers.logs import ReadLogs
from archond.system.control_socket import ErrorBody

Schema = dict[str, Any]

_WHO = {
    "read": "Anyone with a session or token may call this.",
    "act": "Needs a full token or session. On a run, only its starter or an admin may act.",
    "admin": "Only an admin may call this.",
}
_REFUSALS = (400, 401, 403, 404, 409, 413, 429, 503)
_REFERENCE = "#/components/schemas/{name}"
_LOGS = "/api/triggers/{name}/logs"
_PUBLISHED_AS = {
    "StepView": "Node",
    "ErrorBody": "archond.control.Refusal",
    "Refusal": "archond.model.refusals.Refusal",
}
"""A schema takes its struct's name, except where clients were generated from another."""


@cache
def document(root: str) -> Schema:
    routes = [(tag, route) for tag, group in TABLE.items() for route in group]
    takes = [route.operation.takes for _, route in routes]
    gives = [route.operation.gives for _, route in routes]
    (refusal, health, binding, *answers), schemas = _schemas(
        [ErrorBody, Health, BindingTable, *gives, *takes]
    )
    schemas["SetTrigger"]["properties"]["binding"] = _as_changes(
        schemas.pop(binding["$ref"].rpartition("/")[2])
    )
    refusals = {str(code): _content(refusal, HTTPStatus(code).phrase) for code in _REFUSALS}

    paths: dict[str, Schema] = {}
    for (tag, route), answer, asked in zip(routes, answers, answers[len(routes) :], strict=False):
        paths.setdefault(route.path, {})[route.method.lower()] = {
            "tags": [tag],
            "summary": route.operation.summary,
            "description": _WHO[route.operation.access],
            **_inputs(route.method, route.path, schemas[asked["$ref"].rpartition("/")[2]]),
            "responses": {"200": _content(answer, "OK")} | refusals,
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "archond", "version": __version__},
        "servers": [{"url": root or "/"}],
        "security": [{"token": []}],
        "paths": paths | _other_paths(health, refusals),
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _schemas(kinds: list[Any]) -> tuple[list[Schema], dict[str, Schema]]:
    text = msgspec.json.encode(msgspec.json.schema_components(kinds, ref_template=_REFERENCE))
    text = text.replace(rb'\\Z"', b'$"')  # Python's `\Z` is `$` in the patterns of JSON Schema.
    for name, published in _PUBLISHED_AS.items():
        text = text.replace(f'/schemas/{name}"'.encode(), f'/schemas/{published}"'.encode())
    references, schemas = msgspec.json.decode(text, type=tuple[list[Schema], dict[str, Schema]])
    return references, {_PUBLISHED_AS.get(name, name): each for name, each in schemas.items()}


def _as_changes(table: Schema) -> Schema:
    """Any of a table's keys but its name, where a null removes the key."""
    keys = {
        key: {"anyOf": [each, {"type": "null"}]}
        for key, each in table["properties"].items()
        if key != "name"
    }
    return {"type": "object", "properties": keys, "additionalProperties": False}


def _inputs(method: str, path: str, asked: Schema) -> Schema:
    in_path = re.findall(r"{(\w+)}", path)
    others = {name: each for name, each in asked["properties"].items() if name not in in_path}
    required = [name for name in asked["required"] if name in others]
    parameters = [_parameter(name, "path", {"type": "string"}, True) for name in in_path]
    if method == "GET":
        parameters += [
            _parameter(name, "query", _without_null(each), name in required)
            for name, each in others.items()
        ]
    elif others:
        body = asked | {"properties": others, "required": required}
        request_body = _content(body, asked["title"]) | {"required": bool(required)}
        return {"parameters": parameters, "requestBody": request_body}
    return {"parameters": parameters}


def _parameter(name: str, place: str, schema: Schema, required: bool) -> Schema:
    return {"name": name, "in": place, "required": required, "schema": schema}


def _without_null(schema: Schema) -> Schema:
    """A query has no null: the parameter is left out."""
    choices: list[Schema] = schema.get("anyOf", [schema])
    return next(each for each in choices if each.get("type") != "null")


def _content(schema: Schema, description: str, media_type: str = "application/json") -> Schema:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _other_paths(health: Schema, refusals: Schema) -> dict[str, Schema]:
    def get(path: str, summary: str, answer: Schema, **more: object) -> tuple[str, Schema]:
        names = re.findall(r"{(\w+)}", path)
        operation = {
            "tags": ["Runs" if names else "Daemon"],
            "summary": summary,
            "parameters": [_parameter(name, "path", {"type": "string"}, True) for name in names],
            "responses": {"200": answer} | refusals,
        }
        if path.endswith("/health"):
            operation["responses"] = {"200": answer} | refusals | {"503": unwell}
        return path, {"get": operation | more}

    alive = {"type": "object", "properties": {"status": {"const": "ok"}}, "required": ["status"]}
    unwell = _content(
        alive | {"properties": {"status": {"const": "unavailable"}, "error": {"type": "string"}}},
        "The journal is in trouble",
    )
    return dict(
        [
            get("/health", "Whether the daemon can work.", _content(alive, "OK"), security=[]),
            get(
                "/api/health",
                "The daemon's load and routes. A stranger gets only the status.",
                _content({"anyOf": [health, alive]}, "OK"),
                security=[{"token": []}, {}],
            ),
            get("/metrics", "Metrics for Prometheus.", _content({}, "OK", "text/plain")),
            get(
                "/api/stream/__dashboard__",
                "Events that name what has changed.",
                _content({}, "OK", "text/event-stream"),
            ),
            get("/api/artifacts/{id}/{path}", "One artifact.", _content({}, "OK", "*/*")),
            get(
                "/api/runs/{id}/transcript",
                "A run's whole log.",
                _content({}, "OK", "application/x-ndjson"),
            ),
            get(
                _LOGS,
                "What a trigger's latest run printed.",
                _content({}, "OK", "text/plain"),
                tags=["Triggers"],
                **_inputs("GET", _LOGS, _schemas([ReadLogs])[1]["ReadLogs"]),
            ),
        ]
    )
