"""How configuration names a part of an event: a JSON Pointer (RFC 6901) into its body or, for a
delivery, `header:NAME`, `query:NAME` or `field:DOTTED.NAME`.
"""

import re

KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value in a file."""

HEADER = "header:"
QUERY = "query:"
FIELD = "field:"
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")

PARAMETER_NAME = re.compile(r"[A-Za-z0-9._~-]+")
_POINTER = re.compile(r"(/([^~/]|~[01])*)*")
_INPUT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


def header_in(reference: str) -> str | None:
    """The lower-case header that a reference names, or None for a pointer."""
    return reference.removeprefix(HEADER).lower() if reference.startswith(HEADER) else None


def query_in(reference: str) -> str | None:
    """The parameter of the address that a reference names, or None."""
    return reference.removeprefix(QUERY) if reference.startswith(QUERY) else None


def field_in(reference: str) -> str | None:
    """The dotted name that a reference has, or None."""
    return reference.removeprefix(FIELD) if reference.startswith(FIELD) else None


def pointer_step(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def check_reference(key: str, reference: str, *, headers: bool = False) -> None:
    """`headers` allows for what only a delivery has: its headers, and the query of its address."""
    is_beside_body = HEADER_NAME.fullmatch(header_in(reference) or "") or query_in(reference)
    if not (_POINTER.fullmatch(reference) or (headers and (is_beside_body or field_in(reference)))):
        raise ValueError(
            f'{key}: {reference!r} is not a JSON Pointer, such as "/order/id"'
            + (', a header, such as "header:X-GitHub-Event", or "query:NAME"' if headers else "")
        )


def check_input_name(key: str, name: str) -> None:
    if not _INPUT_NAME.fullmatch(name):
        raise ValueError(f"{key}: {name!r} can't name an input: use letters, digits, _ and -")


def check_mapping(key: str, mapping: dict[str, str], *, headers: bool = False) -> None:
    for name, reference in mapping.items():
        check_input_name(key, name)
        check_reference(f"{key}.{name}", reference, headers=headers)
