"""The commands that look at runs."""

import time
from typing import get_args

import asyncclick as click
import msgspec

from archond import clock
from archond.errors import NotFound
from archond.model.moment import moment
from archond.model.pause import Pause
from archond.model.run import LIVE, RunStatus
from archond.model.run_view import RunView
from archond.operations.base import ById
from archond.operations.runs import listing
from archond.operations.runs.listing import ListQuestions, ListRuns, RunDetail, RunList
from cli.support.calls import call, home, project
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.options import pairs
from cli.support.output import (
    ago,
    note,
    print_facts,
    print_json,
    print_table,
    say,
    start_of,
    with_local_times,
)

_everywhere = click.option(
    "--all", "everywhere", is_flag=True, help="Of every project, not only this."
)


@command()
@click.option("--status", type=click.Choice(get_args(RunStatus)))
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@click.option("--open", "unfinished", is_flag=True, help="Only those that can still go on.")
@click.option("--trigger", metavar="NAME", help="Only this trigger's, in whichever project.")
@click.option("--workflow", metavar="NAME", help="Only this workflow's.")
@click.option("--since", metavar="TIME", help="Started since then: 2h, 2027-01-02 or with a time.")
@click.option("--until", metavar="TIME", help="Started before then.")
@_everywhere
def runs(
    status: RunStatus | None,
    limit: int,
    unfinished: bool,
    trigger: str | None,
    workflow: str | None,
    since: str | None,
    until: str | None,
    everywhere: bool,
) -> None:
    """List runs, newest first."""
    statuses: list[RunStatus] = [status] if status else [*LIVE, "failed"] if unfinished else []
    now = clock.now()
    request = ListRuns(
        project=None if everywhere or trigger else project(),
        statuses=statuses,
        workflow=workflow,
        trigger=trigger,
        since=moment("--since", since, now),  # Here, as the daemon may have another zone.
        until=moment("--until", until, now),
        limit=limit,
    )
    found = call(listing.list_runs, request)
    print_json(found) if flags.json else _print_runs(found, empty="No runs.")


@command()
@_everywhere
def status(everywhere: bool) -> None:
    """List the runs that are running or paused."""
    request = ListRuns(
        project=None if everywhere else project(), statuses=["running", "paused"], limit=1000
    )
    found = call(listing.list_runs, request)
    if not flags.json:
        _print_runs(found, empty="Nothing is running or paused.")
        return
    listed = [_as_json(get_run(run.id)) for run in found.runs] if flags.verbose else found.runs
    print_json({"runs": listed, "scopeFallback": found.scope_fallback})


@command()
@click.argument("run_id")
@click.option("--events", is_flag=True, help="With --json, add the rows of its log.")
def get(run_id: str, events: bool) -> None:
    """Show one run and its steps."""
    try:
        detail = get_run(run_id)
    except NotFound:
        if flags.json:
            raise NotFound("not_found") from None
        raise
    run = detail.run
    if flags.json:
        from archond.model.log_row import Row
        from archond.workflow.engine.transcript import read_rows

        rows: list[Row] = []
        offset = 0
        while events and (more := read_rows(detail.transcript_path, offset))[1] > offset:
            rows, offset = rows + more[0], more[1]
        print_json(_as_json(detail) | ({"events": rows} if events else {}))
        return
    pause = detail.pause
    print_facts(
        {
            "run": run.id,
            "workflow": run.workflow_name,
            "status": run.status,
            "now": fate_without_owner(run),
            "outcome": run.outcome,
            "error": run.metadata.get("error"),
            "waits for": pause and with_local_times(_awaited(pause)),
            "options": (
                pause and pause.needs_person and ", ".join(option.id for option in pause.options)
            )
            or None,
            "started": f"{with_local_times(run.started_at)} ({ago(run.started_at)})",
            "ended": run.completed_at and with_local_times(run.completed_at),
            "started by": run.metadata.get("source"),
            "folder": run.working_path,
            "artifacts": detail.artifacts_path,
            "cost": (cost := run.metadata.get("total_cost_usd")) and f"${cost:.4f}",
        }
    )
    if detail.actions:
        print()
    for action in detail.actions:
        say(f"{with_local_times(action.at)}  {action}")
    if detail.nodes:
        print()
        print_table(
            ("STEP", "STATE", "SECONDS", "OUTPUT"),
            (
                (
                    node.node_id,
                    node.state,
                    node.duration_ms and node.duration_ms / 1000,
                    node.error or node.output_preview,
                )
                for node in detail.nodes
            ),
        )


@command()
@click.argument("run_id", required=False)
@click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", help="Only waits with this label."
)
@click.option("--watch", is_flag=True, help="Print the list again whenever it changes.")
@_everywhere
def attention(run_id: str | None, labels: tuple[str, ...], watch: bool, everywhere: bool) -> None:
    """List the questions that wait for a person."""
    wanted = dict(pairs("--label", labels))
    scope = None if everywhere or run_id else project()
    shown = None
    while True:
        items = call(listing.list_questions, ListQuestions(scope, run_id, wanted)).items
        if items != shown and flags.json:
            report = {
                "ok": True,
                "action": "attention",
                "scope": run_id or scope or "all",
                "items": items,
            }
            print_json(report, indent=0 if watch else 2)
        elif items != shown:
            print_table(
                ("RUN", "WORKFLOW", "SINCE", "OCCURRENCE", "OPTIONS", "QUESTION"),
                (
                    (
                        item["run"]["id"][:8],
                        item["run"]["workflow"],
                        ago(item["pausedAt"]),
                        item["revision"],
                        " ".join(option["id"] for option in item["options"]),
                        item["message"],
                    )
                    for item in items
                ),
                empty=f"Nothing needs you{' in this project; see also --all' if scope else ''}.",
            )
        if not watch:
            return
        shown = items
        time.sleep(1)


def fate_without_owner(run: RunView) -> str | None:
    """What becomes of a running run whose daemon has gone."""
    if run.status != "running" or not (owner := run.metadata.get("owner")):
        return None
    from archond.operations.runs.recovery import without_owner

    return without_owner(home(), run.id, str(owner))


def _awaited(pause: Pause) -> str:
    if pause.answer:
        return "a slot, or a host to continue it; it has its answer"
    return pause.message or pause.event or pause.resume_at or "a child run"


def get_run(run_id: str) -> RunDetail:
    return call(listing.get_run, ById(run_id))


def _as_json(detail: RunDetail) -> dict[str, object]:
    return {
        **msgspec.structs.asdict(detail.run),
        "transcript_path": detail.transcript_path,
        "artifacts_path": detail.artifacts_path,
        "actions": detail.actions,
        "terminal_record": detail.terminal_record,
        **({"nodes": detail.nodes} if flags.verbose else {}),
    }


def _print_runs(found: RunList, *, empty: str) -> None:
    if found.scope_fallback and found.runs:
        note("This project has no runs. These are from others.")
    print_table(
        ("RUN", "WORKFLOW", "STATUS", "STARTED", "NOTE"),
        (
            (run.id[:8], run.workflow_name, run.status, ago(run.started_at), _note(run))
            for run in found.runs
        ),
        empty=empty,
    )


def _note(run: RunView) -> str:
    text = str(run.metadata.get("error") or (run.attention or {}).get("message") or "")
    return start_of(fate_without_owner(run) or text or _waiting(run), 60)


def _waiting(run: RunView) -> str:
    """What a run that needs nobody is paused for."""
    wait = run.metadata.get("wait") or {}
    if event := wait.get("event"):
        return f"waits for the event {event}"
    due = wait.get("resumeAt")
    if due and due <= clock.now():
        return "is ready, and waits for a daemon or a slot"
    return with_local_times(f"waits until {due}") if due else ""
