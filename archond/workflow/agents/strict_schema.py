"""OpenAI's structured output wants every object closed and every property required.

So an optional property is asked for as "its value, or null", and that null is then taken out.
"""

from typing import Any

import msgspec
from msgspec import Raw


def tighten(schema: Any, *, nullable: bool = True) -> Any:
    """`nullable` is off where `loosen` can't follow. There, optional properties are just filled."""
    if not isinstance(schema, dict):
        return schema
    tight = dict(schema)
    if "items" in schema:
        tight["items"] = tighten(schema["items"], nullable=nullable)
    if "anyOf" in schema:
        tight["anyOf"] = [tighten(each, nullable=False) for each in schema["anyOf"]]
    for key in schema.keys() & {"$defs", "definitions"}:
        tight[key] = {name: tighten(each, nullable=False) for name, each in schema[key].items()}
    if "properties" in schema or schema.get("type") == "object":
        properties = {
            name: tighten(each, nullable=nullable)
            for name, each in schema.get("properties", {}).items()
        }
        for name in properties.keys() - schema.get("required", ()) if nullable else ():
            properties[name] = {"anyOf": [properties[name], {"type": "null"}]}
        tight |= {
            "properties": properties,
            "required": [*properties],
            "additionalProperties": False,
        }
    return tight


def loosen(text: str, schema: dict[str, Any]) -> str:
    """An answer to the tight schema, as one to `schema`. Any other text is left to be rejected."""
    try:
        return msgspec.json.encode(_loosened(Raw(text.strip()), schema)).decode()
    except (msgspec.DecodeError, RecursionError):
        return text


def _loosened(value: Raw, schema: Any) -> object:
    match bytes(value)[:1], schema:
        case b"{", {"properties": properties}:
            return {
                name: _loosened(item, properties.get(name))
                for name, item in msgspec.json.decode(value, type=dict[str, Raw]).items()
                if bytes(item) != b"null" or name in schema.get("required", ())
            }
        case b"[", {"items": items}:
            return [_loosened(item, items) for item in msgspec.json.decode(value, type=list[Raw])]
    return value
