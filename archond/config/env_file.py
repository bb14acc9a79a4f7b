"""Files of `NAME=value` lines."""

import io
from pathlib import Path

from archond.config.files import read_text, until_changed
from archond.errors import ConfigError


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
