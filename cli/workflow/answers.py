"""The commands that let a run go on. With --json an answer is only recorded, as in Archon."""

import sys
import time
from collections.abc import Callable
from typing import Any

import asyncclick as click
import msgspec

from archond.config.files import from_json
from archond.errors import NotFound
from archond.model.run import Run
from archond.operations.runs import answers, listing
from archond.operations.runs.answers import AnswerRun, Continuation, Then
from cli.support.calls import call, call_here, project
from cli.support.commands import command
from cli.support.foreground import describe, execute_and_exit, execute_runs, print_detached
from cli.support.invocation import flags
from cli.support.output import note, print_json, say

WATCH_SECONDS = 5

_detach = click.option("--detach", is_flag=True, help="Continue in the background.")


def _answering(function: Callable[..., None]) -> click.Command:
    occurrence = click.option("--occurrence", help="Refuse unless this is the open question.")
    return command()(click.argument("run_id")(occurrence(_detach(function))))


@_answering
@click.argument("text", nargs=-1)
@click.option("--comment", help="The same as TEXT.")
def approve(
    run_id: str, text: tuple[str, ...], comment: str | None, occurrence: str | None, detach: bool
) -> None:
    """Approve a gate, or answer a wait that takes only text."""
    request = AnswerRun(run_id, ["approve"], comment or " ".join(text), occurrence)
    _answer("approve", request, detach, lambda done: {"type": done.answered_type})


@_answering
@click.argument("text", nargs=-1)
@click.option("--reason", help="The same as TEXT.")
def reject(
    run_id: str, text: tuple[str, ...], reason: str | None, occurrence: str | None, detach: bool
) -> None:
    """Reject a gate."""
    request = AnswerRun(run_id, ["reject"], reason or " ".join(text), occurrence)
    _answer(
        "reject",
        request,
        detach,
        lambda done: {
            "cancelled": done.cancelled,
            "maxAttemptsReached": bool(
                done.cancelled and done.pause and done.pause.max_attempts_reached
            ),
        },
    )


@_answering
@click.argument("decision")
@click.argument("text", nargs=-1)
def respond(
    run_id: str, decision: str, text: tuple[str, ...], occurrence: str | None, detach: bool
) -> None:
    """Pick one of a question's decisions."""
    request = AnswerRun(run_id, [decision], " ".join(text), occurrence)
    _answer("respond", request, detach, lambda _: {"decision": decision})


@command()
@click.argument("run_id")
@click.option("--occurrence", required=True, help="From `archon workflow attention`.")
@click.option("--choose", multiple=True, help="An option's id. Repeat it to choose several.")
@click.option("--text", default="")
@_detach
def answer(run_id: str, occurrence: str, choose: tuple[str, ...], text: str, detach: bool) -> None:
    """Answer a question of any form."""
    request = AnswerRun(run_id, list(choose), text, occurrence)
    _answer("answer", request, detach, lambda _: {"answer": {"choose": choose, "text": text}})


@command()
@click.argument("run_id")
@_detach
@click.option("--overtaken", is_flag=True, help="Even if a later delivery has passed it.")
def resume(run_id: str, detach: bool, overtaken: bool) -> None:
    """Continue a paused run, or a failed one from the steps that did not finish."""
    _resume(run_id, detach=detach, overtaken=overtaken)


def resume_latest(workflow: str, *, detach: bool) -> None:
    request = listing.ListRuns(
        project=project(), statuses=["paused", "failed"], workflow=workflow, limit=1
    )
    found = call(listing.list_runs, request)
    if found.scope_fallback or not found.runs:
        raise NotFound(f"This project has no failed or paused run of {workflow!r}")
    _resume(found.runs[0].id, detach=detach)


def _resume(run_id: str, *, detach: bool, overtaken: bool = False) -> None:
    request = answers.ResumeRun(run_id, _then(detach), overtaken=overtaken)
    done = call_here(answers.resume_run, request)
    run = done.run
    _execute_or_report(
        "resume",
        done,
        {"executed": False, "status": run.status, "workingPath": run.plan.working_path},
    )
    sys.exit(1 if done.waiting_for else 0)


def _answer(
    action: str, request: AnswerRun, detach: bool, details: Callable[[Continuation], dict[str, Any]]
) -> None:
    then = _then(detach)
    perform = call if then == "record" else call_here
    done = perform(answers.answer_run, msgspec.structs.replace(request, then=then))
    _execute_or_report(action, done, details(done) | {"resumable": not done.cancelled})


def _then(detach: bool) -> Then:
    return "start" if detach else "record" if flags.json else "claim"


def _execute_or_report(action: str, done: Continuation, details: dict[str, Any]) -> None:
    run, name = done.run, done.run.plan.workflow_name
    if done.claimed:
        execute_and_exit(run)
    elif run.status == "pending":
        print_detached(run, action, continues=True, workflowName=name)
    elif flags.json:
        waiting = {"waitingForCapacity": True} if done.waiting_for else {}
        print_json(
            {
                "ok": not (action == "resume" and done.waiting_for),
                "runId": run.id,
                "action": action,
                "workflowName": name,
                **details,
                **waiting,
            }
        )
    elif done.waiting_for:
        say(f"waiting_for_capacity: the run keeps its place behind {done.waiting_for.id}.")
    else:
        say(describe(run))


@command()
@click.argument("run_id")
@click.option("--event", required=True)
@click.option("--occurrence", help="Refuse unless this is the open wait.")
@click.option("--resume-at", help="Refuse unless this is the open wait's deadline.")
@click.option("--data", default="null", help="JSON for the wait's output.")
def signal(
    run_id: str, event: str, occurrence: str | None, resume_at: str | None, data: str
) -> None:
    """Tell a run that the event it waits for has happened, and continue it."""
    payload = from_json(data, msgspec.Raw, where="--data")
    request = answers.SignalRun(run_id, event, occurrence, resume_at, payload, "claim")
    sys.exit(_continue_all("signal", [call_here(answers.signal_run, request)], {"signaled": True}))


@command()
@click.option("--watch", is_flag=True, help=f"Look again every {WATCH_SECONDS} seconds.")
def wake(watch: bool) -> None:
    """Continue the paused runs that are ready. A daemon does this by itself."""
    # A watcher gives each run its own process, so that a long one holds up no other.
    request = answers.WakeRuns("start" if watch else "claim")
    while True:
        failed = _continue_all("wake", call_here(answers.wake_runs, request), {}, one_line=watch)
        if not watch:
            sys.exit(failed)
        time.sleep(WATCH_SECONDS)


def _continue_all(
    action: str, ready: list[Continuation], more: dict[str, Any], *, one_line: bool = False
) -> int:
    claimed = [each.run for each in ready if each.claimed]
    ended: dict[str, Run] = (
        {run.id: run for run in execute_runs(claimed, stay=False)} if claimed else {}
    )
    ended |= {each.run.id: each.run for each in ready if each.run.status == "pending"}
    outcomes = [_outcome(each, ended.get(each.run.id)) for each in ready]
    failed = any(run.status == "failed" for run in ended.values())
    if flags.json:
        report = {
            "ok": not failed,
            "action": action,
            **more,
            "accepted": len(ended),
            "outcomes": outcomes,
        }
        print_json(report, indent=0 if one_line else 2)
    else:
        for outcome in outcomes:
            say(f"{outcome['runId']} {outcome.get('status', outcome['kind'])}")
        if not (outcomes or one_line):
            note("No paused run is ready.")
    return int(failed)


def _outcome(ready: Continuation, ended: Run | None) -> dict[str, Any]:
    about = {"runId": ready.run.id}
    if ended:
        return (
            about
            | {"kind": "accepted", "status": ended.status}
            | ({"error": ended.error} if ended.error else {})
        )
    if ready.waiting_for:
        return {**about, "kind": "waiting_for_capacity", "blocker": ready.waiting_for}
    return about | {"kind": "not-accepted", "reason": "another process continues it"}
