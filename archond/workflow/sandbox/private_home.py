"""The operator's home folder is hidden, and an agent gets one of its own for a turn. Blocking."""

import os
import pwd
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from archond.workflow.sandbox.access import Access, within

_CACHED_BY = (
    *("composer", "deno", "go-build", "huggingface/hub", "ms-playwright", "node/corepack"),
    *("node-gyp", "pip", "pnpm", "pre-commit", "pypoetry", "uv", "yarn"),
)
"""Not all of `~/.cache`, where browsers keep pages and some programs their tokens."""
_OTHER_CACHES = (
    *(".bun/install/cache", ".cargo/git", ".cargo/registry", ".gradle/caches", ".gradle/wrapper"),
    *(".local/share/pnpm/store", ".local/share/uv/python", ".m2/repository", ".npm/_cacache"),
    *(".nuget/packages", ".yarn/berry/cache", "go/pkg"),
)
_TOOL_VERSIONS = (".tool-versions", ".config/mise/config.toml")


def user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home()).resolve()


def homes(env: Mapping[str, str]) -> set[Path]:
    """A system account's home may be `/` or `/usr/sbin`, which hold nothing of its own."""
    found = {user_home(env), Path.home().resolve()}
    with suppress(KeyError):
        found.add(Path(pwd.getpwuid(os.geteuid()).pw_dir).resolve())
    return {
        home
        for home in found
        if home.is_dir() and home != Path("/") and os.geteuid() in (0, home.stat().st_uid)
    }


def harmless_files(home: Path) -> list[Path]:
    return [path for name in _TOOL_VERSIONS if (path := home / name).is_file()]


def caches(env: Mapping[str, str]) -> list[Path]:
    """Those of package managers that the operator has."""
    home = user_home(env)
    places = [*(f".cache/{name}" for name in _CACHED_BY), *_OTHER_CACHES]
    return [path for place in places if (path := home / place).is_dir() and path == path.resolve()]


def left_in(private: Path, home: Path, access: Access) -> Iterator[Path]:
    """The documents written in the stand-in for a hidden folder, as the agent knew them."""
    tools = [home / place for place in _OTHER_CACHES]
    for parent, folders, files in os.walk(private):
        known_as = home / Path(parent).relative_to(private)
        folders[:] = [n for n in folders if n[0] != "." and not within(known_as / n, tools)]
        # What is shown there is mounted on an empty file.
        yield from (
            known_as / name
            for name in files
            if name[0] != "."
            and not access.shows(known_as / name)
            and known_as / name not in access.hidden
        )
