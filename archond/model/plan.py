"""What preparation freezes: later edits to live files change nothing that is queued."""

from typing import Any

from msgspec import field

from archond.model.base import Record
from archond.model.binding import Environment, KnownMounts, Worktree
from archond.model.container import Container
from archond.model.values import Inputs


class Snapshot(Record, frozen=True):
    """A workflow with every file that it needs, kept in the journal once per digest."""

    digest: str
    files: dict[str, bytes]


class Plan(Record, frozen=True, omit_defaults=True):
    workflow_name: str
    snapshot: str = field(name="source")
    """The digest of a `Snapshot`."""
    project: str
    """The repository's main folder, or `cwd` outside a repository."""
    cwd: str
    working_path: str
    output_root: str
    checkout: str | None = None
    """The folder that the run holds against other runs until it ends."""
    worktree: Worktree | None = None
    """Made at `working_path` before the first step. Its branch is always set."""
    inputs: Inputs = {}
    large_inputs: dict[str, str] = {}
    """The inputs that are only previews here, with the digests of their values in the journal."""
    message: str = ""
    exact_inputs: str | None = None
    """For a child whose inputs or message hold a secret: the file of its parent's that has them."""
    run_config: dict[str, Any] = {}
    environment: Environment | None = None
    resource: str | None = None
    """What the workflow itself declares, for runs that no binding starts."""
    capacity: int = 1
    mounts: KnownMounts = {}
    uses_agents: bool = False
    budget_usd: float | None = None
    """What the workflow at the top allows itself."""
    container: Container | None = None

    @property
    def container_path(self) -> str:
        assert self.container is not None
        return f"{self.output_root}/containers/{self.container.run_id}"
