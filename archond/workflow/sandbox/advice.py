"""Commands for a person to paste into a shell, in whichever folder that is."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from archond.system import platform


def shown(*commands: str) -> str:
    """As a message has them. Each runs only if the one before it succeeds."""
    return f"`{' && '.join(commands)}`"


def command(*words: str | Path) -> str:
    return shlex.join(map(str, words))


def git(top: Path, *words: str) -> str:
    return command("git", "-C", top, *words)


def git_on(top: Path, *words: str, paths: Iterable[str]) -> list[str]:
    """No command if there are no paths, since git would take that for all of them."""
    named = [p if set(p).isdisjoint(":*?[\\") else f":(literal){p}" for p in sorted(paths)]
    return [git(top, *words, "--", *named)] if named else []


def removing(paths: Iterable[Path], flags: str = "-f") -> list[str]:
    named = sorted(paths)
    return [command("rm", flags, *named)] if named else []


def moving_back(aside: Path, place: Path, *, is_taken: bool = False) -> str:
    """What has taken its place goes beside `aside`, where git ignores it too."""
    move = ("mv", "-T") if platform.HAS_NAMESPACES else ("mv",)  # Never into a folder.
    away = [command(*move, place, aside.with_name("replaced"))] if is_taken else []
    way = shown(*away, command(*move, aside, place))
    return f"if it is yours, look it over, and move it back with {way}"
