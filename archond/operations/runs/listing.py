"""Looking at runs.

`journal.runs` brings in all that can change a run, so a plain listing does not import it.
"""

from typing import Any, get_args

from msgspec.structs import replace

from archond import clock
from archond.journal import large_inputs, listing
from archond.journal.transaction import Transaction
from archond.model.action import Action
from archond.model.base import View
from archond.model.moment import moment
from archond.model.pause import Pause
from archond.model.run import LIVE, Run, RunStatus
from archond.model.run_view import RunView, occurrence_of, run_view
from archond.model.step import Step
from archond.model.step_view import PREVIEW_LENGTH, StepView, step_views
from archond.operations.base import (
    ById,
    Context,
    Limit,
    Runtime,
    SearchText,
    operation,
    own_source,
)


class RunFilters(View, frozen=True):
    search: SearchText | None = None
    """Part of the name of a workflow, trigger or source, or the start of a run's id."""
    workflow: str | None = None
    source: str | None = None
    trigger: str | None = None
    """The name of one of this host's, in place of `source`."""
    since: str | None = None
    until: str | None = None
    """When they started: a duration back from now, or a date with or without a time."""
    mine: bool = False
    before: str | None = None
    """The id of the last run of the page before."""

    def as_listing(self, **more: Any) -> "ListRuns":
        return ListRuns(
            **{name: getattr(self, name) for name in RunFilters.__struct_fields__} | more
        )


class ListRuns(RunFilters, frozen=True):
    project: str | None = None
    """If it has no runs at all, every project's are listed, with `scopeFallback`."""
    statuses: list[RunStatus] = []
    limit: Limit = 20


class RunList(View, frozen=True):
    runs: list[RunView]
    total: int
    """By project and status; other filters are not counted."""
    counts: dict[str, int]
    scope_fallback: bool


class RunDetail(View, frozen=True):
    run: RunView
    nodes: list[StepView]
    children: list[RunView]
    pause: Pause | None
    result: str | None
    transcript_path: str
    artifacts_path: str
    on_this_home: bool
    """Whether its transcript, artifacts and checkout are here."""
    occurrence: str
    """Its present state, for a request that must meet no other."""
    actions: list[Action]
    ancestors: list[RunView]
    """Its parent first."""

    @property
    def terminal_record(self) -> dict[str, Any] | None:
        """How it ended, as Archon's command and REST both say it."""
        run = self.run
        ending = {"status": run.status, "outcome": run.outcome, "error": run.metadata.get("error")}
        return None if run.status in LIVE else ending | {"result": self.result}


class ListQuestions(View, frozen=True):
    project: str | None = None
    run_id: str | None = None
    labels: dict[str, str] = {}


class Questions(View, frozen=True):
    runs: list[RunView]
    items: list[dict[str, Any]]


@operation("run.list", "read")
async def list_runs(context: Context, request: ListRuns) -> RunList:
    """Runs, newest first."""

    source, now = request.source, clock.now()
    since, until = moment("since", request.since, now), moment("until", request.until, now)
    if request.trigger:
        source = await source_of(context.runtime, request.trigger)

    def find(tx: Transaction, criteria: listing.RunCriteria) -> list[Run]:
        if not (word := (request.search or "").strip()):
            return listing.page(tx, criteria, request.limit)
        from archond.journal import search

        return search.runs(tx, word, criteria, request.limit)

    def page(tx: Transaction) -> tuple[list[Run], dict[str, int], str | None]:
        before = None
        if request.before:
            from archond.journal import runs

            before = listing.seq_of(tx, runs.get(tx, request.before))
        project = request.project
        counts = listing.counts(tx, project)
        if project and not any(counts.values()):
            project, counts = None, listing.counts(tx)
        user_id = context.caller.user_id if request.mine else None
        bounds = listing.seqs_between(tx, "runs", since, until, before)
        criteria = listing.RunCriteria(request.workflow, source, user_id, project, None, *bounds)
        statuses: list[RunStatus | None] = [*request.statuses] or [None]
        found = [run for status in statuses for run in find(tx, replace(criteria, status=status))]
        found.sort(key=lambda run: run.started_at, reverse=True)
        return found[: request.limit], counts, project

    found, counts, project = await context.runtime.read(page)
    return RunList(
        runs=await _views(context, found),
        total=sum(counts.get(status, 0) for status in request.statuses or counts),
        counts={"all": sum(counts.values())} | {s: counts.get(s, 0) for s in get_args(RunStatus)},
        scope_fallback=project != request.project,
    )


async def _views(context: Context, found: list[Run]) -> list[RunView]:
    if not context.caller.may_see_secrets:
        from archond.operations.runs.masked_inputs import as_shown

        found = await as_shown(context, found)
    return [run_view(run) for run in found]


async def source_of(runtime: Runtime, name: str) -> str:
    """A removed trigger's runs are still found, and a slip in the name is not taken for one."""
    from archond.triggers.file import read_triggers

    source = own_source(runtime, name)
    if not await runtime.read(lambda tx: listing.receipts(tx, listing.ReceiptCriteria(source), 1)):
        (await runtime.offload(lambda: read_triggers(runtime.home))).trigger(name)
    return source


@operation("run.get", "read")
async def get_run(context: Context, request: ById) -> RunDetail:
    """One run, with its steps."""
    from archond.journal import actions, runs

    def look(tx: Transaction) -> tuple[Run, list[Run], list[Run], list[Step], list[Action]]:
        run = large_inputs.whole_run(tx, runs.get(tx, request.id))
        steps = listing.steps_to_show(tx, run.id, PREVIEW_LENGTH + 1)
        children, ancestors = runs.children(tx, run), listing.ancestors(tx, run)
        return run, children, ancestors, steps, actions.of_run(tx, run)

    run, children, ancestors, steps, done = await context.runtime.read(look)
    own, *of_children = await _views(context, [run, *children])
    if any(action.comment for action in done):
        from archond.operations.runs.masked_inputs import shown_actions

        done = await shown_actions(context, done, run)
    return RunDetail(
        run=own,
        nodes=step_views(run, steps),
        children=of_children,
        pause=run.open_pause,
        result=run.result,
        transcript_path=run.transcript_path,
        artifacts_path=run.artifacts_path,
        on_this_home=run.home == context.runtime.home.id,
        occurrence=occurrence_of(run),
        actions=done,
        ancestors=await _views(context, ancestors),
    )


@operation("question.list", "read")
async def list_questions(context: Context, request: ListQuestions) -> Questions:
    """The runs that wait for a person, oldest first, and what each asks."""
    from archond.journal import runs

    def asking(tx: Transaction) -> list[tuple[Run, dict[str, Any]]]:
        if request.run_id:
            found = runs.family(tx, runs.get(tx, request.run_id))
        else:
            found = listing.asking(tx, request.project)
        return [
            (run, _question(run, pause, listing.ancestors(tx, run)))
            for run in found
            if (pause := run.open_pause)
            and pause.needs_person
            and request.labels.items() <= pause.labels.items()
        ]

    asked = await context.runtime.read(asking)
    return Questions(await _views(context, [run for run, _ in asked]), [item for _, item in asked])


def _question(run: Run, pause: Pause, ancestors: list[Run]) -> dict[str, Any]:
    from archond.model.buttons import buttons_of

    parents = ({"id": each.id, "workflow": each.plan.workflow_name} for each in ancestors)
    return {
        "kind": pause.kind,
        "ref": f"{run.id}:{pause.id}",
        "project": run.plan.project,
        "revision": pause.id,
        "labels": pause.labels,
        "pausedAt": pause.since,
        "run": {
            "id": run.id,
            "workflow": run.plan.workflow_name,
            "node": pause.node_id,
            "occurrence": pause.id,
        },
        "message": pause.message,
        "form": pause.form,
        "options": pause.options,
        "buttons": buttons_of(pause),
        "source": [run, *ancestors][-1].source,
        "parent": next(parents, None),
    }
