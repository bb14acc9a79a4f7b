"""Git's settings, as lists of keys and values."""

import os
import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from archond.workflow.sandbox.network import HostPort

_LENT = re.compile(
    r"(user|author|committer)\.(name|email)|core\.(?!sshcommand|askpass|fsmonitor).*"
    r"|(alias|apply|branch|checkout|diff|fetch|filter|init|merge|protocol|pull|push|rebase|rerere"
    r"|safe|submodule)\..*(?<!gpgsign)|url\.(?!https?://[^/]*@).*"
)
_SCP_LIKE = re.compile(r"(?:[^@/]+@)?(\[[^\]/]+\]|[^:/]+):(?!:|//)")


class Setting(NamedTuple):
    key: str
    value: str


class Remote(NamedTuple):
    url: str

    @property
    def host(self) -> HostPort | None:
        """None for a folder of this machine."""
        if short := _SCP_LIKE.match(self.url):
            return HostPort.of_url(f"ssh://{short[1]}")
        return HostPort.of_url(self.url)

    @property
    def uses_ssh(self) -> bool:
        return bool(_SCP_LIKE.match(self.url)) or self.url.startswith(("ssh://", "git+ssh://"))


def parse(entry: str) -> Setting:
    """From what `git config --list -z` prints. A key without a value is true."""
    key, has_value, value = entry.partition("\n")
    return Setting(key, value if has_value else "true")


def as_file(settings: Iterable[Setting]) -> bytes:
    lines = []
    for place, group in groupby(settings, lambda setting: setting.key.rpartition(".")[0]):
        section, has_name, name = place.partition(".")
        lines.append(f"[{section} {_quoted(name)}]" if has_name else f"[{section}]")
        lines += [f"\t{key.rpartition('.')[2]} = {_quoted(value)}" for key, value in group]
    return os.fsencode("".join(f"{line}\n" for line in lines))


def lendable(own: Iterable[Setting]) -> list[Setting]:
    """Of the operator's own settings: who they are and how they work, without any credential."""
    return [setting for setting in own if _LENT.fullmatch(setting.key)]


def remotes(settings: list[Setting]) -> list[Remote]:
    """Every address that git fetches from or pushes to, after `insteadOf`."""

    def rewritten(url: str, rule: str) -> str | None:
        rules = [
            (len(old), key) for key, old in settings if key.endswith(rule) and url.startswith(old)
        ]
        length, key = max(rules, default=(0, ""))
        return key[len("url.") : -len(rule)] + url[length:] if rules else None

    urls = [url for key, url in settings if re.fullmatch(r"remote\..*\.(push)?url", key)]
    used = [rewritten(url, ".insteadof") or url for url in urls]
    used += filter(None, (rewritten(url, ".pushinsteadof") for url in urls))
    return [*map(Remote, dict.fromkeys(used))]


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
