"""Commands for a person to paste into a shell, in whichever folder that is."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from archond.system import platform


def shown(*commands: str) -> str:
    """As a message has them. Each runs only if the one before it succeeds."""
    return f"`{' && '.join(commands)}`"


def command(*words: str | Path) -> str:
    return shlex.join(map(str, words))


def git(top: Path, *words: str) -> str:
    return command("git", "-C", top, *words)


def git_on(top: Path, *words: str, paths: Iterable[str], is_raw: bool = False) -> list[str]:
    """No command if there are no paths, since git would take that for all of them.

    `is_raw` is for a command that knows no patterns.
    """
    named = [
        p if is_raw or set(p).isdisjoint(":*?[\\") else f":(literal){p}" for p in sorted(paths)
    ]
    return [git(top, *words, "--", *named)] if named else []


def from_head(top: Path, versions: Mapping[str, object]) -> list[str]:
    """Make these files as HEAD has them. It lacks those whose version is None."""
    gone = {path for path, version in versions.items() if version is None}
    checkout = git_on(top, "checkout", "HEAD", paths=versions.keys() - gone)
    return [*removing(top / path for path in gone), *checkout]


def removing(paths: Iterable[Path], flags: str = "-f") -> list[str]:
    named = sorted(paths)
    return [command("rm", flags, *named)] if named else []


def moving_back(aside: Path, place: Path, *, is_taken: bool = False) -> str:
    """What has taken its place goes beside `aside`, where git ignores it too."""
    move = ("mv", "-T") if platform.HAS_NAMESPACES else ("mv",)  # Never into a folder.
    away = [command(*move, place, aside.with_name("replaced"))] if is_taken else []
    way = shown(*away, command(*move, aside, place))
    return f"if it is yours, look it over, and move it back with {way}"
