"""Metrics for Prometheus, read from the journal at each scrape."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from archond import clock
from archond.model.actor import each_actor
from archond.model.health import Status
from archond.model.notice import platform_of
from archond.model.resource import Load
from archond.model.run import RunStatus
from archond.operations.admin import daemon, health
from archond.operations.base import Context, Nothing
from archond.operations.notices.routes import list_routes
from archond.operations.triggers.status import AskStatus, TriggerList, trigger_status

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_PROCESS = ProcessCollector(registry=None)


class _Snapshot:
    """It writes its own lines, since the library takes ten times as long for each sample."""

    def __init__(self) -> None:
        self.lines = [generate_latest(_PROCESS).decode()]

    def add(self, name: str, text: str, labels: str, samples: Mapping[Any, float]) -> None:
        """`samples` is keyed by tuples, which have a value for each word of `labels`."""
        self.add_series(name, text, _series(labels, samples), samples.values())

    def add_series(self, name: str, text: str, series: list[str], values: Iterable[float]) -> None:
        kind = "counter" if name.endswith("_total") else "gauge"
        name = f"archond_{name}"
        self.lines.append(f"# HELP {name} {text}\n# TYPE {name} {kind}\n")
        self.lines += [f"{name}{each} {float(n)}\n" for each, n in zip(series, values, strict=True)]


def _series(labels: str, keys: Iterable[tuple[str, ...]]) -> list[str]:
    """Such as `{status="active",trigger="backup"}` for each key, with the labels in order."""
    places = sorted((label, place) for place, label in enumerate(labels.split()))
    fields = ",".join(f'{label}="{{{place}}}"' for label, place in places)
    write = ("{{" + fields + "}}" if labels else "").format
    return [write(*map(_escaped, key)) for key in keys]


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


async def exposition(context: Context) -> bytes:
    status = await daemon.status(context, Nothing())
    questions = await health.count_questions(context, Nothing())
    snapshot = _Snapshot()
    add = snapshot.add
    add("info", "The daemon.", "version store", {(status.version, status.store): 1})
    runs = {(each,): status.runs.get(each, 0) for each in get_args(RunStatus)}
    add("runs", "Runs in the journal.", "status", runs)
    add("open_questions", "Runs that wait for a person.", "", {(): questions})
    # A route's id may hold a secret, such as an ntfy topic.
    routes = Counter((platform_of(r.id), r.state) for r in await list_routes(context, Nothing()))
    add("notice_routes", "Routes for notices.", "platform state", routes)
    restarts: Counter[tuple[str, ...]] = Counter()
    for path, actor in each_actor(status.actors):
        restarts[(path.partition("/")[0],)] += actor.restarts
    add("actor_restarts", "Restarts of the present actors.", "branch", restarts)
    silent = {(host.id,): host.silent for host in status.hosts}
    add("host_silent", "1 if a host of a shared journal is not heard from.", "host", silent)
    _add_resources(snapshot, await health.resource_loads(context, Nothing()))
    _add_triggers(snapshot, await trigger_status(context, AskStatus(recent=0)))
    return "".join(snapshot.lines).encode()


def _add_resources(snapshot: _Snapshot, loads: Sequence[Load]) -> None:
    series = _series("resource", ((load.name,) for load in loads))
    for field, text in (
        ("capacity", "Slots in each lane."),
        ("holders", "Runs that hold a slot."),
        ("waiting", "Requests and runs in line."),
    ):
        snapshot.add_series(f"resource_{field}", text, series, map(attrgetter(field), loads))


def _add_triggers(snapshot: _Snapshot, found: TriggerList) -> None:
    triggers, add = found.triggers, snapshot.add
    add(
        "trigger_status",
        "1 for the status that a trigger has.",
        "trigger status",
        {(t.name, each): t.status == each for t in triggers for each in get_args(Status)},
    )
    add(
        "trigger_last_success_timestamp_seconds",
        "When a trigger's run last completed.",
        "trigger",
        {(t.name,): clock.seconds(t.last_success_at) for t in triggers if t.last_success_at},
    )
    failed = {(t.name,): t.open_failures for t in triggers}
    add(
        "trigger_open_failures",
        "Failures that are neither made good nor dismissed.",
        "trigger",
        failed,
    )
    for field, text in (
        ("fired", "Signals that asked for a run."),
        ("coalesced", "Signals that joined a waiting request."),
        ("duplicates", "Repeated deliveries."),
        ("missed", "Scheduled times that were missed."),
    ):
        add(
            f"trigger_{field}_total",
            text,
            "trigger",
            {(t.name,): getattr(t, field) for t in triggers},
        )
    refused = {t.source: t.refused for t in triggers} | found.refused_elsewhere
    add(
        "deliveries_refused_total",
        "Deliveries that left no receipt, since the daemon started.",
        "source cause",
        {(source, r.cause): r.count for source, causes in refused.items() for r in causes},
    )
