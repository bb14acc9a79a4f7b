"""What `agents.allow` lends. Blocking."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archond.config.settings import Agents
from archond.errors import Invalid
from archond.system import platform
from archond.workflow.sandbox.git.config import Remote, Setting
from archond.workflow.sandbox.network import HostPort

GH_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")

_ASKS_WITHIN = 20


class SshHost(NamedTuple):
    """A remote's host as the operator's own `~/.ssh/config` has it."""

    alias: str
    host: HostPort
    options: list[str]


def require_all(agents: Agents, env: Mapping[str, str]) -> None:
    """Raises Invalid if what is lent is not there."""
    if "gh" in agents.allow:
        gh_login(env)
    if "ssh-agent" in agents.allow:
        ssh_agent(agents, env)


def gh_login(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that sign gh in. It may keep its token in a keyring, which is out of reach."""
    login = {name: env[name] for name in (*GH_VARIABLES, "GH_HOST") if env.get(name)}
    host = env.get("GH_HOST") or "github.com"
    is_hosted = host == "github.com" or host.endswith(".ghe.com")
    names = GH_VARIABLES[:2] if is_hosted else GH_VARIABLES[2:]
    if login.keys().isdisjoint(names):
        session = {n: os.environ[n] for n in ("DBUS_SESSION_BUS_ADDRESS",) if n in os.environ}
        if not (token := _said(["gh", "auth", "token", "--hostname", host], session | dict(env))):
            raise Invalid(
                f"agents.allow lends gh, which has no login for {host}",
                hint="install it and run `gh auth login`, or put GH_TOKEN in the home's .env",
            )
        login[names[0]] = token
    return login


def gh_hosts(env: Mapping[str, str]) -> list[HostPort]:
    host = HostPort.parse(env.get("GH_HOST") or "github.com")
    return [HostPort(name, host.port or 443) for name in (host.name, f"api.{host.name}")]


def gh_settings(login: Mapping[str, str]) -> list[Setting]:
    """Git asks gh for the login of its host."""
    host = login.get("GH_HOST", "github.com")
    return [Setting(f"credential.https://{host}.helper", "!gh auth git-credential")]


def ssh_agent(agents: Agents, env: Mapping[str, str]) -> Path:
    is_proxied = platform.HAS_NAMESPACES and agents.network != "open"
    if is_proxied and shutil.which("socat", path=env.get("PATH")) is None:
        raise Invalid(
            "SSH leaves the sandbox by way of socat, which is missing",
            hint="install it, or set agents.network: open",
        )
    socket = Path(env.get("SSH_AUTH_SOCK") or os.environ.get("SSH_AUTH_SOCK") or "/")
    if not socket.is_socket():
        raise Invalid(
            "agents.allow lends ssh-agent, and none is running",
            hint="start one, and put its SSH_AUTH_SOCK in the home's .env",
        )
    return socket


def ssh_hosts(remotes: list[Remote], home: Path, env: Mapping[str, str]) -> list[SshHost]:
    found, settings = [], home / ".ssh/config"
    for host in dict.fromkeys(r.host for r in remotes if r.uses_ssh and r.host):
        said = {}
        if settings.is_file():
            port = [] if host.port == 22 else ["-p", str(host.port)]
            lines = _said(["ssh", "-F", str(settings), "-G", *port, "--", host.name], env)
            said = dict(line.partition(" ")[::2] for line in lines.splitlines())
        options = [
            f"{k} {said[k]}" for k in ("hostname", "port", "user", "hostkeyalias") if k in said
        ]
        real = HostPort(said.get("hostname", host.name), int(said.get("port") or host.port or 22))
        found.append(SshHost(host.name, real, options))
    return found


def ssh_config(hosts: list[SshHost], known_hosts: Path, proxy_port: int | None) -> str:
    lines = [line for each in hosts for line in (f"Host {each.alias}", *each.options)]
    lines += ["Host *", "BatchMode yes", f'UserKnownHostsFile "{known_hosts}"']
    if proxy_port:
        lines.append(f"ProxyCommand socat - PROXY:127.0.0.1:%h:%p,proxyport={proxy_port}")
    return "".join(f"{line}\n" for line in lines)


def _said(argv: list[str], env: Mapping[str, str]) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            argv, cwd="/", env=env, input=b"", capture_output=True, timeout=_ASKS_WITHIN, check=True
        )
        return os.fsdecode(done.stdout).strip()
    return ""
