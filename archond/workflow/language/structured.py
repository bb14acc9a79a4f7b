"""`output_format`: outputs that are JSON, by a JSON Schema.

jsonschema is slow to import, so only a workflow that has a schema loads it.
"""

import json
import re
from typing import Any

import msgspec

from archond.model.nesting import is_too_deep
from archond.workflow.language.schema import JsonSchema

_FENCE = re.compile(r"^```(?:json)?[ \t\r]*\n(.*?)\n[ \t]*```", re.DOTALL | re.MULTILINE)


def as_json(text: str) -> str | None:
    """The text as compact JSON with its digits untouched, or None if it is not JSON."""
    try:
        return None if is_too_deep(text.encode()) else msgspec.json.format(text, indent=-1)
    except (msgspec.DecodeError, UnicodeError):
        return None


def find_json(text: str) -> str | None:
    """As `as_json`, but also looking inside a Markdown code fence."""
    return as_json(text) or (as_json(fenced[1]) if (fenced := _FENCE.search(text)) else None)


def declared_fields(schema: JsonSchema | None) -> list[str] | None:
    """None without a schema, and empty when it leaves the fields open."""
    if schema is None:
        return None
    properties = schema.get("properties")
    return list(properties) if isinstance(properties, dict) else []


def required_field(schema: JsonSchema | None, name: str) -> JsonSchema:
    """The schema of a field that must be there, and nothing for any other."""
    match schema:
        case {"required": list(required), "properties": dict(properties)} if name in required:
            return own if isinstance(own := properties.get(name), dict) else {}
    return {}


def fault_in(schema: JsonSchema) -> str | None:
    from jsonschema import SchemaError

    try:
        _dialect(schema).check_schema(schema)
    except SchemaError as error:
        return _describe(error)
    return None


def mismatch(document: str, schema: JsonSchema) -> str | None:
    """Why a JSON text does not fit a schema, if it does not."""
    from jsonschema.exceptions import best_match
    from jsonschema.validators import extend
    from referencing import Registry

    from archond.workflow.language.bounded_keywords import BoundedKeywords

    dialect = _dialect(schema)
    bounded = extend(dialect, BoundedKeywords(dialect).by_name())  # type: ignore[no-untyped-call]
    # With `$schema` left in, a `$ref` to the root would go back to the dialect's own keywords.
    root = {key: value for key, value in schema.items() if key != "$schema"}
    # An empty registry: the default one would fetch a `$ref` from the network.
    validator = bounded(root, registry=Registry())
    try:
        error = best_match(validator.iter_errors(json.loads(document)))
    except Exception as trouble:  # A `$ref` may lead to anything, which no metaschema checks.
        return f"it can't be checked: {trouble}"
    return _describe(error) if error else None


def _dialect(schema: JsonSchema) -> Any:
    from jsonschema.validators import Draft7Validator, validator_for

    named = isinstance(schema.get("$schema"), str)
    return validator_for(schema, default=Draft7Validator) if named else Draft7Validator


def _describe(error: Any) -> str:
    message = error.message
    message = message if len(message) <= 300 else f"{message[:100]} ... {message[-200:]}"
    return f"at {error.json_path}, {message}"


def placeholder(schema: object) -> object:
    """A plain value that fits a schema of ordinary keywords, to stand in for a real one."""
    match schema:
        case {"const": value} | {"default": value} | {"enum": [value, *_]}:
            return value
        case {"anyOf": [first, *_]} | {"oneOf": [first, *_]}:
            return placeholder(first)
        case {"type": [first, *_], **rest}:
            return placeholder({"type": first, **rest})
        case {"properties": dict(properties)}:
            return {name: placeholder(inner) for name, inner in properties.items()}
        case {"type": "array", "minItems": int(least), **rest}:
            return [placeholder(rest.get("items"))] * min(least, 1000)
        case {"type": "integer" | "number", "minimum": value}:
            return value
        case {"type": "integer" | "number", "maximum": int(most) | float(most)}:
            return min(0, most)
        case {"type": "integer" | "number"}:
            return 0
        case {"type": "array" | "object" | "boolean" | "null" as kind}:
            return {"array": [], "object": {}, "boolean": False, "null": None}[kind]
        case {"minLength": int(length)}:
            return "stub".ljust(min(length, 10_000), ".")
    return "stub"
