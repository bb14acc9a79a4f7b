"""The commands that look at runs."""

import sys
import time
from typing import get_args

import asyncclick as click
import msgspec

from archond import clock
from archond.errors import Invalid, NotFound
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
from cli.support.output import ago, note, print_facts, print_json, print_table, say

FOLLOW_SECONDS = 0.2
TIMED_OUT = 3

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
    listed = [_as_json(_get(run.id)) for run in found.runs] if flags.verbose else found.runs
    print_json({"runs": listed, "scopeFallback": found.scope_fallback})


@command()
@click.argument("run_id")
@click.option("--events", is_flag=True, help="With --json, add the rows of its log.")
def get(run_id: str, events: bool) -> None:
    """Show one run and its steps."""
    try:
        detail = _get(run_id)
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
            "now": _without_owner(run),
            "outcome": run.outcome,
            "error": run.metadata.get("error"),
            "waits for": pause and _awaited(pause),
            "options": (
                pause and pause.needs_person and ", ".join(option.id for option in pause.options)
            )
            or None,
            "started": f"{run.started_at} ({ago(run.started_at)})",
            "ended": run.completed_at,
            "started by": run.metadata.get("source"),
            "folder": run.working_path,
            "artifacts": detail.artifacts_path,
            "cost": (cost := run.metadata.get("total_cost_usd")) and f"${cost:.4f}",
        }
    )
    if detail.actions:
        print()
    for action in detail.actions:
        say(f"{action.at}  {action}")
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
@click.argument("run_id")
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the run ends.")
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "text"]), help="Default: text on a terminal."
)
def logs(run_id: str, follow: bool, form: str | None) -> None:
    """Print a run's log."""
    from archond.workflow.engine.transcript import read_rows, render

    detail, offset = _get(run_id), 0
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
            detail = _get(detail.run.id)
        offset = reached
    if offset == 0:
        raise NotFound(f"The run is {detail.run.status}, and has logged nothing")


@command()
@click.argument("run_id", required=False)
@click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", help="Only waits with this label."
)
@click.option("--watch", is_flag=True, help="Print the list again whenever it changes.")
@_everywhere
def attention(run_id: str | None, labels: tuple[str, ...], watch: bool, everywhere: bool) -> None:
    """List the questions that wait for a person."""
    if bad := [label for label in labels if "=" not in label]:
        raise Invalid(f"--label {bad[0]!r} is not KEY=VALUE")
    wanted = dict(label.split("=", 1) for label in labels)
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
        detail = _get(run_id)
        run, owner = detail.run, detail.run.metadata.get("owner")
        needed = run.attention
        if detail.pause and detail.pause.kind == "child":
            asking = call(listing.list_questions, ListQuestions(run_id=run.id)).runs
            needed = asking[0].attention if asking else None
        if needed:
            result = "attention"
        elif run.status == "running" and is_lost(run.id, str(owner)) and _get(run.id).run == run:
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


def _without_owner(run: RunView) -> str | None:
    if run.status != "running" or not (owner := run.metadata.get("owner")):
        return None
    from archond.operations.runs.recovery import without_owner

    return without_owner(home(), run.id, str(owner))


def _tell_if_unowned(run: RunView, told: str | None) -> str | None:
    """Or whoever follows it would wait for a daemon without knowing."""
    fate = _without_owner(run)
    if fate and fate != told and _get(run.id).run == run:  # It may have gone on since our look.
        note(f"The run {fate}.")
        return fate
    return told if fate else None


def _awaited(pause: Pause) -> str:
    if pause.answer:
        return "a slot, or a host to continue it; it has its answer"
    return pause.message or pause.event or pause.resume_at or "a child run"


def _get(run_id: str) -> RunDetail:
    return call(listing.get_run, ById(run_id))


def _as_json(detail: RunDetail) -> dict[str, object]:
    run = detail.run
    ended = {
        "status": run.status,
        "outcome": run.outcome,
        "error": run.metadata.get("error"),
        "result": detail.result,
    }
    return {
        **msgspec.structs.asdict(run),
        "transcript_path": detail.transcript_path,
        "artifacts_path": detail.artifacts_path,
        "actions": detail.actions,
        "terminal_record": None if run.status in LIVE else ended,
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
    text = _without_owner(run) or text
    return text if len(text) <= 60 else f"{text[:59]}…"
