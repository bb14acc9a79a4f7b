"""Whether this machine can give a run the container that it asks for."""

from pathlib import Path

from archond.config.home import Home
from archond.config.settings import Containers
from archond.errors import Invalid
from archond.model.container import Container
from archond.model.plan import Plan
from archond.system import platform
from archond.system.mounts import as_folder, read_mounts
from archond.workflow.language.schema import ContainerPolicy
from archond.workflow.sandbox import bubblewrap, private_home
from archond.workflow.sandbox.access import made


def container_for(
    home: Home, plan: Plan, run_id: str, policy: ContainerPolicy, settings: Containers
) -> Container:
    """For a run that wants one. Raises Invalid, with the fix, if it can't be had."""
    _check_folder(home, plan)
    limits = {"memoryMb": settings.memory_mb, "pidsLimit": settings.pids_limit}
    if settings.image is not None:
        problem = "container.image can't be honoured: a container has this machine's programs"
        raise Invalid(problem, hint="remove it from config.yaml")
    if given := [key for key, value in limits.items() if value is not None]:
        raise Invalid(
            f"container.{given[0]} can't be honoured",
            hint="remove it from config.yaml; MemoryMax and TasksMax limit a systemd unit",
        )
    if not platform.HAS_NAMESPACES:
        raise Invalid("Containers need Linux", hint="run it there, or without a container")
    if why := bubblewrap.overlay_trouble(made(home.workspaces)):
        raise Invalid(
            f"Containers need overlays, which bubblewrap can't keep in {home.workspaces}: {why}",
            hint="use bubblewrap 0.11, Linux 5.11, and a local file system that is no overlay",
        )
    return Container(run_id, policy.write_back, has_network=settings.network != "none")


def _check_folder(home: Home, plan: Plan) -> None:
    folder, further_down = Path(plan.working_path), "run it in a folder further down"
    if Path(plan.project, ".git").exists():
        problem = f"A container is for a plain folder, and {plan.project} is a git repository"
        raise Invalid(problem, hint="leave it out: a worktree keeps a run apart there")
    for each in (home.path.resolve(), *private_home.homes({})):
        if each.is_relative_to(folder):
            raise Invalid(f"A container can't hold the home folder {each}", hint=further_down)
    top = as_folder(str(folder))
    for point in read_mounts({})[0]:
        if point.startswith(top) and point != top:
            raise Invalid(f"A container can't hold the mount at {point}", hint=further_down)
