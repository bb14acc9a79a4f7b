"""The command for a bash or script step in a container, where it gets what an agent does."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from archond.config.environment import given_names, operator_environment
from archond.config.home import Home
from archond.config.settings import read_settings
from archond.model.run import Run
from archond.system.folders import discard
from archond.workflow.sandbox.access import made
from archond.workflow.sandbox.command import ProgramCall
from archond.workflow.sandbox.confinement import Confinement
from archond.workflow.sandbox.variables import narrowed


def contained(
    argv: Sequence[str],
    env: Mapping[str, str],
    inherited: Mapping[str, str],
    home: Home,
    run: Run,
    folder: Path,
) -> tuple[ProgramCall, dict[str, str]]:
    """With the secrets that its grants add. `folder` is the attempt's own."""
    agents = read_settings(home).within(run.plan.container).agents
    trusted = operator_environment(home, run.plan, run.user_id)
    made(run.files_path)
    discard(folder)
    confinement = Confinement(home, run, agents, trusted=trusted, folder=made(folder))
    confinement.guard_checkout()
    own = narrowed(env, inherited, given_names(home, run.plan, run.user_id), agents.variables)
    return confinement.command(argv, own), confinement.secrets
