"""Marks a key of triggers.toml as one that `trigger set` has an option for."""

from msgspec import Meta


def flag(metavar: str, text: str, *, is_path: bool = False) -> Meta:
    """For a field's annotation, as in `Annotated[str | None, flag("URL", "What to look at.")]`.

    The option takes the key's name, and its form follows from the field's type: a bool gives
    `--key/--no-key`, a list may be repeated, and a path is taken from the current folder. The text
    is the option's help, and the key's description in OpenAPI.
    """
    return Meta(description=text, extra={"metavar": metavar, "is_path": is_path})
