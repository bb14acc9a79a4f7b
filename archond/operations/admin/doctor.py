"""Checking an installation. In a daemon, it sees that daemon's variables and ports."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Literal

from msgspec.structs import asdict

from archond.blocking.jobs import BRIEF_SECONDS, PATIENCE_SECONDS, Job, Reach
from archond.blocking.waiting import look_at_each
from archond.errors import ArchonError
from archond.model.actor import each_actor
from archond.model.base import Strict, View
from archond.model.health import BY_DESIGN, fix_at_sender
from archond.model.notice import WEB_PUSH, platform_of
from archond.model.retention import FOR_A_NEW_HOME, Retention
from archond.operations.admin import checkup
from archond.operations.admin.checkup import Finding, from_error
from archond.operations.admin.daemon import Status, status
from archond.operations.admin.disk_use import DiskUse, disk_use, in_units
from archond.operations.base import Context, Nothing, Runtime, operation
from archond.operations.notices.routes import RouteView, list_routes
from archond.operations.triggers.status import AskStatus, TriggerList, trigger_status
from archond.text import gist
from archond.triggers.file import read_triggers

_ASKS_OTHERS = ("ports", "programs", "service")
"""These areas wait for name servers and for programs."""


class Examine(Strict, frozen=True):
    """What only the asking command knows."""

    version: str
    program: str
    path: str


class Area(View, frozen=True):
    name: str
    findings: list[Finding]


class Diagnosis(View, frozen=True):
    ok: bool
    areas: list[Area]


@operation("doctor.examine", "operator")
async def examine(context: Context, request: Examine) -> Diagnosis:
    """Check configuration, secrets, ports, files, programs and routes, and give each fix."""
    runtime = context.runtime
    home, in_daemon = runtime.home, runtime.is_daemon

    areas = await _check({"syntax": checkup.syntax(home)})
    if not areas["syntax"]:  # Otherwise each of the others would only repeat it.
        checks = {
            "configuration": checkup.configuration(home, in_daemon=in_daemon),
            "secrets": checkup.secrets(home, in_daemon=in_daemon),
            "ports": checkup.ports(home, dict(runtime.addresses)),
            "files": checkup.files(home),
            "programs": checkup.programs(home),
            "service": checkup.service(home, in_daemon=in_daemon),
            "neighbours": checkup.neighbours(home, request.path, request.program),
            "routes": checkup.plugins(home),
        }
        areas |= await _check(checks)
    if not areas["syntax"] and home.path.exists():  # Asking the journal would create it.
        areas["journal"] = await _journal(runtime)
        try:
            areas["daemon"] = list(_daemon(await status(context, Nothing()), request.version))
            triggers = await trigger_status(context, AskStatus(recent=1, warnings=True))
            areas["triggers"] = list(_triggers(triggers))
            limits = (await runtime.offload(lambda: read_triggers(home))).retention
            areas["disk"] = [_disk(await disk_use(context, Nothing()), limits)]
            if not areas["routes"]:
                areas["routes"] += _routes(await list_routes(context, Nothing()), in_daemon)
        except ArchonError as error:
            if not any(found.level == "error" for found in areas["journal"]):
                areas["journal"].append(from_error(error))
    ok = all(found.level != "error" for findings in areas.values() for found in findings)
    return Diagnosis(ok, [Area(name, findings) for name, findings in areas.items()])


async def _check(checks: dict[str, Iterator[Finding]]) -> dict[str, list[Finding]]:
    """All at once, so that a file which hangs costs one wait, and only the areas that need it."""
    jobs = {
        area: Job(
            partial(_until_error, check),
            Reach(f"Something that the check of {area} reads"),
            PATIENCE_SECONDS if area in _ASKS_OTHERS else BRIEF_SECONDS,
        )
        for area, check in checks.items()
    }
    await look_at_each(list(jobs.values()))
    areas = {}
    for area, job in jobs.items():
        try:
            areas[area] = job.result()
        except ArchonError as error:
            areas[area] = [from_error(error)]
    return areas


def _until_error(check: Iterator[Finding]) -> list[Finding]:
    findings: list[Finding] = []
    try:
        findings.extend(check)
    except ArchonError as error:
        findings.append(from_error(error))
    except OSError as error:
        message = f"Can't read {error.filename}: {error.strerror}"
        findings.append(Finding("error", message, "check its owner and its mode"))
    return findings


async def _journal(runtime: Runtime) -> list[Finding]:
    try:
        if trouble := await runtime.journal_trouble():
            return [from_error(trouble)]
        risks = await runtime.examine_journal()
    except ArchonError as error:
        return [from_error(error)]
    return [Finding("warning", risk, "change that on the server") for risk in risks]


def _daemon(found: Status, version: str) -> Iterator[Finding]:
    if found.paused:
        yield Finding("warning", str(found.paused), "`archon unpause` starts what waits")
    if found.keeper_trouble:
        yield Finding("error", *_with_fix(found.keeper_trouble, "see `archon status`"))
    if found.version != version:
        message = f"The daemon is version {found.version}, and this command is {version}"
        yield Finding("warning", message, "restart it, as `archon service install` does")
    for path, actor in each_actor(found.actors):
        if not actor.running and not path.startswith("listeners/"):  # Those are under "ports".
            message = f"The actor {path} keeps failing: {actor.last_error}"
            yield Finding("error", message, "remove that cause; it restarts by itself")
    for host in found.hosts:
        if host.silent:
            message = f"The host {host.id} has been silent since {host.seen_at}"
            yield Finding("warning", message, "start its daemon, or withdraw its requests")


def _triggers(found: TriggerList) -> Iterator[Finding]:
    for trigger in found.triggers:
        see = f"see `archon trigger status {trigger.name}`"
        for missing in trigger.missing if trigger.enabled else ():
            problem, fix = _with_fix(missing, see)
            yield Finding("error", f"{trigger.name!r} can't fire: {problem}", fix)
        for warning in trigger.warnings:
            problem, fix = _with_fix(warning, "correct the workflow")
            yield Finding("warning", f"In what {trigger.name!r} runs, {problem}", fix)
        for concern in trigger.concerns:
            # What is missing is an error above, and a daemon that is down is under "service".
            if concern.status not in (*BY_DESIGN, "unavailable", "stopped"):
                missed = {"missed": "has missed a slot", "gap": "may have missed events"}
                is_so = missed.get(concern.alert or "", f"is {concern.status}")
                message = f"{trigger.name!r} {is_so}: {gist(concern.detail)}"
                yield Finding("warning", message, concern.fix or see)
        for refusal in trigger.refused:
            message = f"{trigger.name!r} has refused {refusal.count} deliveries: {refusal.cause}"
            yield Finding("note", message, f"if they were yours, {fix_at_sender(refusal.cause)}")


def _with_fix(error: str, otherwise: str) -> tuple[str, str]:
    """The message and the hint of an `ArchonError` that has become text."""
    hinted = re.fullmatch(r"(.*) \(([^()]*)\)", error, re.DOTALL)
    return (hinted[1], hinted[2]) if hinted else (error, otherwise)


def _disk(used: DiskUse, limits: Retention | None) -> Finding:
    daily = used.bytes_per_day or 0
    message = str(used).replace("the", "The", 1)
    message += f". Runs add about {in_units(daily)} a day" if daily else ""
    if limits:
        return Finding("note", f"{message}. [retention] prunes old runs", "")
    keys = ", ".join(f"{key} = {value}" for key, value in asdict(FOR_A_NEW_HOME).items())
    fix = f"to bound it, add [retention] to triggers.toml, as with {keys}"
    if 365 * daily > used.free_bytes:
        days = used.free_bytes // daily
        return Finding("warning", f"{message}, which fills the disk in {days} days", fix)
    return Finding("note", f"{message}. Nothing is ever deleted", fix)


def _routes(routes: list[RouteView], in_daemon: bool) -> Iterator[Finding]:
    """Named by platform, since the rest of an id may be a secret."""
    for route in routes:
        platform = platform_of(route.id)
        fix = f"correct that, then `archon notice test {platform}`"
        if route.detail and (in_daemon or route.id == WEB_PUSH):
            level: Literal["error", "warning"] = "error" if route.needs_attention else "warning"
            yield Finding(level, f"{platform}: {route.detail}", fix)
    if [route.state for route in routes] == ["no_subscribers"]:
        fix = "turn on alerts in the console, or add attentionNotices to config.yaml"
        yield Finding("note", "No route is set up, so nobody is told of a gate or a failure", fix)
