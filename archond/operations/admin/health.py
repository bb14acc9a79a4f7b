"""How busy and how well the daemon is, in numbers."""

from collections import Counter
from functools import partial

from archond import __version__
from archond.config.settings import read_settings, settings_problem
from archond.errors import ConfigError
from archond.journal import global_pause, listing, resources
from archond.keeper.launching import keeper_trouble
from archond.model.actor import each_actor
from archond.model.base import View
from archond.model.global_pause import GlobalPause
from archond.model.health import BY_DESIGN, Status
from archond.model.notice import WEB_PUSH, platform_of
from archond.model.resource import Load
from archond.operations.base import Context, Nothing, operation
from archond.operations.notices.routes import list_routes
from archond.operations.triggers.health import assess
from archond.triggers.file import read_triggers
from archond.triggers.readiness import what_is_missing


class Concurrency(View, frozen=True):
    active: int
    queued_total: int
    max_concurrent: int


class Destination(View, frozen=True):
    id: str
    state: str


class Health(View, frozen=True):
    status: str
    """`ok`, or `degraded` while a trigger, a route, a file or the keeper needs someone."""
    adapter: str
    version: str
    concurrency: Concurrency
    running_workflows: int
    open_questions: int
    active_platforms: list[str]
    attention_destinations: list[Destination]
    restarting: list[str]
    """The actors that have failed, and wait to be started again."""
    paused: GlobalPause | None
    triggers: dict[Status, int]
    """How many of this host's triggers have each status."""


@operation("daemon.health", "read")
async def health(context: Context, request: Nothing) -> Health:
    """What is executing and waiting, and how the triggers and the routes for notices are doing."""
    runtime = context.runtime
    counts, waiting, paused = await runtime.read(
        lambda tx: (listing.counts(tx), resources.count_waiting(tx), global_pause.current(tx))
    )
    routes = await list_routes(context, Nothing())
    platforms = {platform_of(each.id) for each in routes if each.state == "active"}
    running = counts.get("running", 0)
    try:
        config = await runtime.offload(partial(read_triggers, runtime.home))
        chosen = list(config.triggers.values())
        missing = await what_is_missing(runtime, config, chosen)
        assessed = await assess(runtime, config, chosen, missing)
        statuses, is_broken = Counter(each.health.status for each in assessed), bool(config.problem)
    except ConfigError:
        statuses, is_broken = Counter(), True
    is_broken = is_broken or any(each.needs_attention for each in routes)
    is_broken = is_broken or settings_problem(runtime.home) is not None
    is_broken = is_broken or bool(await runtime.offload(partial(keeper_trouble, runtime.home)))
    return Health(
        status="degraded" if is_broken or statuses.keys() - BY_DESIGN else "ok",
        adapter="web",
        version=__version__,
        concurrency=Concurrency(running, waiting, read_settings(runtime.home).max_concurrent_runs),
        running_workflows=running,
        open_questions=await count_questions(context, request),
        active_platforms=sorted(platforms - {WEB_PUSH}),
        attention_destinations=[Destination(each.id, each.state) for each in routes],
        restarting=[path for path, actor in each_actor(runtime.actors()) if not actor.running],
        paused=paused,
        triggers=dict(statuses),
    )


@operation("question.count", "read")
async def count_questions(context: Context, request: Nothing) -> int:
    """How many runs wait for a person."""
    return await context.runtime.read(listing.count_asking)


@operation("resource.loads", "read")
async def resource_loads(context: Context, request: Nothing) -> list[Load]:
    """For each resource, how many hold it and how many wait."""
    return await context.runtime.read(resources.loads)
