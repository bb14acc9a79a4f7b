"""Patterns as in .gitignore, matched in a time that no file's name can blow up.

pathspec makes each pattern a regular expression, and with k wildcards a backtracking match may try
n^k ways to share out a name among them. But of the places where the text between two wildcards
fits, the first is always as good as any, since it leaves the most for the rest. So, as `fnmatch`
does, each wildcard but the last takes the first fit, in an atomic group that is never tried again.
"""

import re
from typing import Any

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from archond.errors import ConfigError

# What pathspec writes for `*`, for a leading `**/`, and for `/**` further in.
_STAR, _FIRST_FOLDERS, _FOLDERS = map(re.escape, ("[^/]*", "^(?:.+/)?", "(?:/.+)?"))
_ONE_CHARACTER = re.escape("[^/]")

_ATOMIC_FORMS = (
    (f"{_STAR}((?:{_ONE_CHARACTER}|[^/])*?)(?={_STAR})", r"(?>[^/]*?\1)"),
    (f"{_FIRST_FOLDERS}(.*?)(?={_FOLDERS})", r"^(?>(?:.+?/)??\1(?=/))"),
    (f"{_FOLDERS}(.*?)(?={_FOLDERS})", r"(?>(?:/.+?)??\1(?=/))"),
)


class _AtomicPattern(GitIgnoreSpecPattern):
    @classmethod
    def pattern_to_regex(cls, pattern: Any) -> tuple[Any, bool | None]:
        regex, include = super().pattern_to_regex(pattern)
        if regex is None:
            return None, None
        for backtracking, atomic in _ATOMIC_FORMS:
            regex = re.sub(backtracking, atomic, regex)
        return f"(?s){regex}", include


def compile_patterns(key: str, lines: list[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(lines, _AtomicPattern, backend="simple")
    except (ValueError, re.error) as error:
        raise ConfigError(f"{key}: {error}", hint="write patterns as in .gitignore") from error
