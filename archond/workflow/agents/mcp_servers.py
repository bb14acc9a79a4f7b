"""A node's `mcp` file: the tool servers that its agent may use."""

from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from archond.config.files import from_data, read_json
from archond.errors import ConfigError
from archond.model.base import Record
from archond.model.plan import Plan
from archond.workflow.language.agent_options import McpFile

ServerName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+\Z")]


class Server(Record, frozen=True, omit_defaults=True):
    type: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if (self.command is None) == (self.url is None):
            raise ValueError("a server needs either a command or a url")


def is_operators(mcp: str | McpFile, plan: Plan, started_at: float) -> bool:
    """Whether the run's file is as it was in the project before the run began."""
    path = mcp if isinstance(mcp, str) else mcp.path
    original = Path(plan.cwd, path)
    try:
        is_same = original.read_bytes() == Path(plan.working_path, path).read_bytes()
        return (
            is_same
            and max(original.stat().st_ctime, original.lstat().st_ctime) <= started_at + 0.001
        )
    except OSError:
        return False


def read_servers(mcp: str | McpFile, folder: str, env: Mapping[str, str]) -> dict[str, Server]:
    """The servers by name, with `$NAME` filled in from `env` in their variables and headers."""
    file = McpFile(mcp) if isinstance(mcp, str) else mcp
    path = Path(folder, file.path)
    if file.optional and not path.exists():
        return {}
    written = read_json(path, dict[str, Any])
    servers = from_data(
        written.get("mcpServers", written), dict[ServerName, Server], where=str(path)
    )

    def filled(values: dict[str, str]) -> dict[str, str]:
        templates = {key: Template(value) for key, value in values.items()}
        for template in templates.values():
            if unset := set(template.get_identifiers()) - env.keys():
                hint = "if it is in the home's .env, add its name to agents.variables"
                raise ConfigError(f"{path} uses ${min(unset)}, which is not set", hint=hint)
        return {key: template.safe_substitute(env) for key, template in templates.items()}

    return {
        name: structs.replace(
            server,
            type=server.type or ("http" if server.url else "stdio"),
            env=filled(server.env),
            headers=filled(server.headers),
        )
        for name, server in servers.items()
    }
