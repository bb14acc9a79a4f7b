"""`archon workflow logs` and `wait`, which stay with a run as it goes on."""

import sys
import time

import asyncclick as click
import msgspec

from archond.errors import NotFound
from archond.model.run import LIVE
from archond.model.run_view import RunView
from archond.operations.runs import listing
from archond.operations.runs.listing import ListQuestions
from cli.support.calls import call, home
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.output import note, print_json, say
from cli.workflow.runs import fate_without_owner, get_run

FOLLOW_SECONDS = 0.2
TIMED_OUT = 3


@command()
@click.argument("run_id")
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the run ends.")
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "text"]), help="Default: text on a terminal."
)
def logs(run_id: str, follow: bool, form: str | None) -> None:
    """Print a run's log."""
    from archond.model.log_wording import render
    from archond.workflow.engine.transcript import cancellation_row, read_rows

    detail, offset = get_run(run_id), 0
    if not detail.on_this_home:
        raise NotFound(
            f"The log stays on the machine of the host {detail.run.metadata.get('host')!r}"
        )
    as_text = form == "text" or (form is None and sys.stdout.isatty())
    fate = None
    while True:
        rows, reached, _ = read_rows(detail.transcript_path, offset)
        if as_text:
            sys.stdout.write("".join(f"{render(row)}\n" for row in rows))
        else:
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(rows))
        sys.stdout.flush()
        if reached == offset:
            if not follow or detail.run.status not in LIVE:
                break
            fate = _tell_if_unowned(detail.run, fate)
            time.sleep(FOLLOW_SECONDS)
            detail = get_run(detail.run.id)
        offset = reached
    run = detail.run
    if offset == 0:
        raise NotFound(f"The run is {run.status}, and has logged nothing")
    if as_text and run.status == "cancelled":
        reason = run.metadata.get("error")
        if last := cancellation_row(detail.transcript_path, run.last_activity_at, reason):
            print(render(last))


@command()
@click.argument("run_id")
@click.option(
    "--timeout", type=click.FloatRange(0), help=f"Seconds, after which it exits with {TIMED_OUT}."
)
def wait(run_id: str, timeout: float | None) -> None:
    """Wait until a run ends, needs a person, or loses its owner."""
    from archond.operations.runs.recovery import is_with_keeper
    from archond.system.owners import is_dead

    def is_lost(run_id: str, owner: str) -> bool:
        return is_dead(home(), owner) and not is_with_keeper(home(), run_id)

    started, fate = time.monotonic(), None
    while True:
        detail = get_run(run_id)
        run, owner = detail.run, detail.run.metadata.get("owner")
        needed = run.attention
        if detail.pause and detail.pause.kind == "child":
            asking = call(listing.list_questions, ListQuestions(run_id=run.id)).runs
            needed = asking[0].attention if asking else None
        if needed:
            result = "attention"
        elif run.status == "running" and is_lost(run.id, str(owner)) and get_run(run.id).run == run:
            result = "owner_lost"
        elif timeout is not None and time.monotonic() - started >= timeout:
            result = "timeout"
        else:
            fate = _tell_if_unowned(run, fate)
            time.sleep(FOLLOW_SECONDS / 2)
            continue
        if flags.json:
            seen = {"attention": needed} if needed else {"observedStatus": run.status}
            print_json({"ok": True, "action": "wait", "runId": run.id, "result": result, **seen})
        else:
            say(f"Run {run.id} is {run.status}{'' if needed else f' ({result})'}.")
        sys.exit(TIMED_OUT if result == "timeout" else 0)


def _tell_if_unowned(run: RunView, told: str | None) -> str | None:
    """Say once that the run waits for a daemon, or goes on without one. Gives what was said."""
    fate = fate_without_owner(run)
    if fate and fate != told and get_run(run.id).run == run:  # It may have gone on since our look.
        note(f"The run {fate}.")
        return fate
    return told if fate else None
