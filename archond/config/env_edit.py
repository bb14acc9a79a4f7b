"""Adding to a file of `NAME=value` lines."""

from collections.abc import Mapping
from pathlib import Path

from archond.config.files import read_text, write_atomically

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


def append_variables(path: Path, variables: Mapping[str, str]) -> None:
    """The file ends up owner-only, whether or not there is anything to add."""
    kept = read_text(path) if path.exists() else ""
    lines = [f'{name}="{value.translate(_ESCAPES)}"\n' for name, value in variables.items()]
    write_atomically(path, "".join([kept, "\n" if kept and kept[-1] != "\n" else "", *lines]))
