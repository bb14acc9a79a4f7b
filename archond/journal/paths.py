"""Reading stored paths relative to the home, so that it can be moved or restored elsewhere.

All that a run keeps in its home lies under `<home>/workspaces/<owner>/<project>`, its plan's
`output_root`. A stored path thus shows both where the home was and what lies below it. When this
home's rows are read, the first part is replaced by where the home is now. No row needs rewriting,
and the runs of other homes in a shared journal keep the paths that hold on their machines.

Folders that the operator named, such as the project, are left as they are.
"""

from copy import copy
from typing import Any

from msgspec.structs import replace

from archond.config.home import Home
from archond.model.plan import Plan
from archond.model.run import Run
from archond.model.step import Memo, Output


def home_of(plan: Plan) -> str | None:
    """Where the home was when the plan was made."""
    folder, *below = plan.output_root.rsplit("/", 3)
    return folder if len(below) == 3 and below[0] == "workspaces" else None


def of_run(run: Run, home: Home | None) -> Run:
    if home is None or run.home != home.id:
        return run
    plan = of_plan(run.plan, home)
    return run if plan is run.plan else replace(run, plan=plan)


def of_plan(plan: Plan, home: Home) -> Plan:
    is_in_worktree = plan.working_path != plan.cwd
    if (was := home_of(plan)) is None or (was == str(home.path) and not is_in_worktree):
        return plan
    old = f"{was}/workspaces/"
    workspace = plan.output_root.removeprefix(old)
    # Folders to work in are stored with their links resolved, and `output_root` is not.
    real = f"{home.real_workspaces}/"
    cwd = real + plan.cwd.removeprefix(old) if plan.cwd.startswith(old) else plan.cwd
    _, worktrees, branch = plan.working_path.rpartition(f"/{workspace}/worktrees/")
    working_path = plan.working_path if is_in_worktree else cwd
    if is_in_worktree and worktrees:
        working_path = f"{real}{workspace}/worktrees/{branch}"
    return replace(
        plan,
        cwd=cwd,
        working_path=working_path,
        output_root=f"{home.workspaces}/{workspace}",
        checkout=plan.checkout and working_path,
    )


def of_memo(memo: Memo, home: Home | None) -> Memo:
    """For the outputs that are kept in files. Only a run's own home reads them."""
    if home is None or not (memo.file or memo.progress):
        return memo

    def file(path: str | None) -> str | None:
        # It ends in `<owner>/<project>/logs/<run>/<name>`.
        return path and str(home.workspaces.joinpath(*path.split("/")[-5:]))

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(each) for key, each in value.items()}
        return replace(value, file=file(value.file)) if isinstance(value, Output) else value

    progress = copy(memo.progress)
    for name in progress.__struct_fields__ if progress else ():
        setattr(progress, name, moved(getattr(progress, name)))
    return replace(memo, file=file(memo.file), progress=progress)


def file_of(host: str, home: Home) -> str:
    """Names a home's triggers.toml in a binding's `defined_in`."""
    return f"{host}:{home.triggers}"


def host_of_file(defined_in: str) -> str:
    return defined_in.partition(":/")[0]


def is_same_file(defined_in: str | None, other: str | None) -> bool:
    """A host has one triggers.toml, wherever its home goes."""
    return bool(defined_in and other and host_of_file(defined_in) == host_of_file(other))
