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
from archond.workflow.sandbox.access import within
from archond.workflow.sandbox.obeyed import Obeyed
from archond.workflow.sandbox.walls import container_overlay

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
    original = Obeyed.at(Path(plan.cwd, _file(mcp).path))
    try:
        changed_at = max(each.lstat().st_ctime for each in (original.path, *original.links))
        is_same = original.path.read_bytes() == _as_steps_see(mcp, plan).read_bytes()
        return is_same and changed_at <= started_at + 0.001
    except OSError:
        return False


def read_servers(
    mcp: str | McpFile, plan: Plan, env: Mapping[str, str], *, follows_links: bool
) -> dict[str, Server]:
    """The servers by name, with `$NAME` filled in from `env` in their variables and headers."""
    path = _as_steps_see(mcp, plan)
    if _file(mcp).optional and not path.is_file():
        return {}
    folders = [Path(plan.working_path), *([Path(plan.container_path)] if plan.container else [])]
    way = Obeyed.at(path)
    if not follows_links and way.links and not within(way.path, map(Path.resolve, folders)):
        problem = f"{path} leads out of the run's folder, by a link that an agent may have made"
        raise ConfigError(problem, hint="put the file itself there")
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


def _file(mcp: str | McpFile) -> McpFile:
    return McpFile(mcp) if isinstance(mcp, str) else mcp


def _as_steps_see(mcp: str | McpFile, plan: Plan) -> Path:
    path = Path(plan.working_path, _file(mcp).path)
    return container_overlay(plan).backing(path) if plan.container else path
