"""Executing runs in this command's own process, and saying where a run stands afterwards."""

import gc
import sys
from collections.abc import Sequence
from functools import partial

from archond.coroutines import without_loop
from archond.journal import lifecycle
from archond.model.container import WRITE_BACK
from archond.model.run import Ending, Run
from archond.model.step import Step
from cli.support.calls import cold, home
from cli.support.invocation import flags
from cli.support.output import note, print_json, say

_MARKS = {"running": "▸", "paused": "‖", "completed": "✓", "failed": "✗", "skipped": "-"}


def execute_runs(claimed: Sequence[Run], *, stay: bool) -> list[Run]:
    """Execute runs until each ends or pauses. With `stay`, sit out their timed waits too."""
    try:
        from supervisors import foreground  # Slow, and Ctrl-C has no handler yet.
    except KeyboardInterrupt:
        interruption = Ending("failed", error=lifecycle.INTERRUPTED)
        for run in claimed:
            without_loop(cold().commit(partial(lifecycle.end, claimed=run, ending=interruption)))
        raise
    gc.freeze()
    gc.enable()
    observer = None if flags.quiet else _Progress()
    ended, interrupted = foreground.execute_here(cold(), claimed, observer=observer, stay=stay)
    if interrupted:
        note("\n".join(map(describe, ended)))
        sys.exit(1)
    return ended


def execute_and_exit(claimed: Run, *, stay: bool = True) -> None:
    """Execute a run, print its result, and exit with 1 unless it completed or paused."""
    note(f"Run {claimed.id} of {claimed.plan.workflow_name}")
    (run,) = execute_runs([claimed], stay=stay)
    failed = run.status in ("failed", "cancelled") or run.retry_at is not None
    if flags.json:
        ending = {"status": run.status, "result": run.result, "error": run.error}
        print_json({"ok": not failed, "action": "run", "runId": run.id, **ending})
    elif run.status == "completed" and run.result:
        say(run.result) if sys.stdout.isatty() else print(run.result)
    note(describe(run), even_if_quiet=failed)
    sys.exit(int(failed))


def describe(run: Run) -> str:
    """Where a run stands, and the command that takes it further."""
    short = run.id[:8]
    if (pause := run.open_pause) is None:
        resume = (
            f"\nContinue with `archon workflow resume {short}`." if run.status == "failed" else ""
        )
        return f"Run {run.status}{f': {run.error}' if run.error else '.'}{resume}"
    if pause.kind == "retry":
        return f"{pause.message}: {run.error}"
    if pause.kind == "child":
        return f"Paused for a child run. See `archon workflow attention {short}`."
    if not pause.needs_person:
        return (
            f"Paused until {pause.ready_at}. `archon serve` or `archon workflow wake` continues it."
        )
    options = "|".join(option.id for option in pause.options)
    answer = f"respond {short} {options}" if options else f"approve {short}"
    if pause.form == "multi_select":
        answer = f"answer {short} --occurrence {pause.id} --choose {options} ..."
    diffs = f" `archon workflow changes {short}` shows the diffs." * (pause.gate_type == WRITE_BACK)
    return f"Paused: {pause.message}\nAnswer with `archon workflow {answer}`.{diffs}"


class _Progress:
    """The steps and their notes, on standard error."""

    def __init__(self) -> None:
        self._states: dict[tuple[str, str], str] = {}

    def show_step(self, run: Run, step: Step) -> None:
        # A step is noted again for each retry and round.
        if self._states.get((run.id, step.path)) == step.state:
            return
        self._states[run.id, step.path] = step.state
        took = f" ({step.duration_ms / 1000:.2f} s)" if step.duration_ms else ""
        why = f": {step.error}" if step.error and step.state == "failed" else ""
        note(f"{_MARKS[step.state]} {_name(run, step.path)}{took}{why}")

    def show_note(self, run: Run, path: str, text: str) -> None:
        # Indented throughout, so that no line of it passes for a step's.
        note(f"  {_name(run, path)}: " + text.replace("\n", "\n    "))


def _name(run: Run, path: str) -> str:
    return f"{run.plan.workflow_name}/{path}" if run.parent_id else path


def print_detached(run: Run, action: str, **more: object) -> None:
    if flags.json:
        log = str(home().detached_log(run.id))
        print_json(
            {
                "ok": True,
                "action": action,
                "runId": run.id,
                "detached": True,
                "logPath": log,
                **more,
            }
        )
    else:
        say(f"Run {run.id} is detached. See `archon workflow logs {run.id[:8]} -f`.")
