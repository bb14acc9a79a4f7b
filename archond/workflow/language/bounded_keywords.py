"""The JSON Schema keywords that an output could make very slow, in forms that it can't.

jsonschema compares each pair of items for `uniqueItems`, and matches with `re`, which has no time
limit and holds up every other thread meanwhile.
"""

import time
from collections.abc import Iterator
from typing import Any

from jsonschema import ValidationError

from archond.workflow.language.schema import JsonSchema

MAX_PATTERN_SECONDS = 10
"""For all the matching in one output. A pattern like `(\\w+ ?)+$` can take years to fail."""


class BoundedKeywords:
    """For checking one output."""

    def __init__(self, dialect: Any) -> None:
        self._additional = dialect.VALIDATORS["additionalProperties"]
        self._seconds_left: float = MAX_PATTERN_SECONDS

    def by_name(self) -> dict[str, Any]:
        return {
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "uniqueItems": self._unique_items,
        }

    def _pattern(self, _validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not self._matches(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def _pattern_properties(
        self, validator: Any, patterns: JsonSchema, value: Any, _schema: Any
    ) -> Iterator[Any]:
        for pattern, inner in patterns.items():
            for key in value if isinstance(value, dict) else ():
                if self._matches(pattern, key):
                    yield from validator.descend(value[key], inner, path=key, schema_path=pattern)

    def _additional_properties(self, validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            value = {
                k: v for k, v in value.items() if not any(self._matches(p, k) for p in patterns)
            }
        named = {"properties": schema.get("properties", {})}
        return self._additional(validator, allowed, value, named)

    def _unique_items(
        self, _validator: Any, unique: bool, value: Any, _schema: Any
    ) -> Iterator[Any]:
        if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
            yield ValidationError(f"{value!r} has non-unique elements")

    def _matches(self, pattern: str, text: str) -> bool:
        import regex

        began, left = time.thread_time(), max(0, self._seconds_left)
        try:
            return regex.search(pattern, text, timeout=left, concurrent=True) is not None
        except TimeoutError as error:
            problem = f"the pattern {pattern!r} takes over {MAX_PATTERN_SECONDS} s; simplify it"
            raise TimeoutError(problem) from error
        finally:
            self._seconds_left -= time.thread_time() - began


def _hashable(value: object) -> object:
    """Equal where JSON Schema says so: 1 is 1.0, but is not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return str(value).encode() if isinstance(value, bool) else value
