"""The variables that every step is given."""

from pathlib import Path

from archond.config.settings import run_settings
from archond.model.base import new_id
from archond.model.run import Run
from archond.system.folders import discard
from archond.workflow.engine.artifacts import node_outcomes, typed_artifacts
from archond.workflow.engine.context import Execution, Visit
from archond.workflow.language.references import TEXT_VARIABLES
from archond.workflow.workspace.placement import base_branch

_LISTINGS = {"TYPED_ARTIFACTS_FILE", "NODE_OUTCOMES_FILE"}
_PER_STEP = {"NODE_SCRATCH_DIR", *_LISTINGS}


def run_variables(run: Run) -> dict[str, str]:
    plan = run.plan
    return dict.fromkeys(TEXT_VARIABLES, "") | {
        "WORKFLOW_ID": run.id,
        "ARTIFACTS_DIR": run.artifacts_path,
        "STATE_DIR": f"{plan.output_root}/state",
        "LOG_DIR": run.transcript_path.rpartition("/")[0],
        "ARGUMENTS": plan.message,
        "USER_MESSAGE": plan.message,
    }


def configured_variables(execution: Execution) -> dict[str, str]:
    """Those that come from the operator's files. Blocking."""
    home, plan = execution.home, execution.run.plan
    variables = {"DOCS_DIR": run_settings(home, plan.project, plan.run_config).docs_path}
    if plan.worktree or "BASE_BRANCH" in execution.bundle.mentions:
        variables["BASE_BRANCH"] = base_branch(home, plan) or ""
    return variables


def variables_of(visit: Visit) -> dict[str, str]:
    """The run's variables and the step's own, made when they are first asked for."""
    execution, pack = visit.execution, visit.frame.linked.pack
    if pack and "PACK_DIR" in execution.bundle.mentions:
        visit.variables["PACK_DIR"] = str(frozen_files(execution) / pack)
    if "NODE_SCRATCH_DIR" not in visit.variables and _PER_STEP & set(execution.bundle.mentions):
        visit.variables |= _step_files(visit)
    return execution.variables | visit.variables


def frozen_files(execution: Execution) -> Path:
    """The folder that holds the snapshot's files, as they were when the run was prepared."""
    folder = execution.files / "snapshot"
    if not folder.exists():
        staged = execution.files / new_id()
        for name, content in execution.snapshot.files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(content)
            (staged / name).chmod(0o700)
        staged.rename(folder)
    return folder


def _step_files(visit: Visit) -> dict[str, str]:
    run = visit.execution.run
    # Among the artifacts, where a confined agent can reach it too, but can't guess its name.
    is_new, visit.memo.folder = not visit.memo.folder, visit.memo.folder or f".step-{new_id()}"
    folder = Path(run.artifacts_path, visit.memo.folder)
    visit.cleanup.callback(discard, folder)
    scratch, typed, outcomes = folder / "scratch", folder / "typed.json", folder / "outcomes.json"
    scratch.mkdir(parents=True, exist_ok=True)
    if _LISTINGS.isdisjoint(visit.execution.bundle.mentions):
        return {"NODE_SCRATCH_DIR": str(scratch)}
    if is_new:
        steps = sorted(visit.execution.steps.values(), key=lambda step: step.ended_at or "")
        typed.write_bytes(typed_artifacts(run, steps))
        outcomes.write_bytes(node_outcomes(run, steps))
    return {
        "NODE_SCRATCH_DIR": str(scratch),
        "TYPED_ARTIFACTS_FILE": str(typed),
        "NODE_OUTCOMES_FILE": str(outcomes),
    }
