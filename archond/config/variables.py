"""Settings that come by variable, and the files of `NAME=value` lines that hold them."""

import io
import os
from collections.abc import Mapping
from pathlib import Path

from archond.config.files import read_text, until_changed, write_atomically
from archond.config.home import Home
from archond.errors import ConfigError

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


def variable(home: Home, name: str) -> str | None:
    """From the process, else from the home's `.env` as it is now. An empty value is unset."""
    return os.environ.get(name) or read_env_file(home.dotenv).get(name) or None


@until_changed
def read_env_file(path: Path) -> dict[str, str]:
    """A file's variables as written, with no `$` expanded. A missing file has none."""
    if not path.exists():
        return {}
    from dotenv.parser import parse_stream

    variables = {}
    for line in parse_stream(io.StringIO(read_text(path))):
        text = line.original.string
        if line.error or "\0" in text:
            # The parser counts from the blank lines before an entry. The text may be a secret.
            number = line.original.line + text.removesuffix(text.lstrip()).count("\n")
            raise ConfigError(f"{path}:{number} is not understood", hint="write NAME=value")
        if line.key and line.value is not None:
            variables[line.key] = line.value
    return variables


def append_variables(path: Path, variables: Mapping[str, str]) -> None:
    """The file ends up owner-only, whether or not there is anything to add."""
    kept = read_text(path) if path.exists() else ""
    lines = [f'{name}="{value.translate(_ESCAPES)}"\n' for name, value in variables.items()]
    write_atomically(path, "".join([kept, "\n" if kept and kept[-1] != "\n" else "", *lines]))
