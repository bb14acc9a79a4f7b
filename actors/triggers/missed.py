"""Missed deliveries of what has no trigger's actor: sources, and triggers that no longer fetch."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from actors.runtime.live import Live
from archond.errors import Conflict
from archond.journal import alerts, deferred, receipts, triggers
from archond.journal.transaction import Transaction
from archond.model.notice import Alert
from archond.model.signal import Signal, trigger_of
from archond.sources.interface import WebhookSource
from archond.sources.missed import FetchingSource
from archond.triggers.runtime import LoopRuntime


def fetching_sources(sources: Mapping[str, WebhookSource] | None) -> dict[str, FetchingSource]:
    return {
        name: source
        for name, source in (sources or {}).items()
        if isinstance(source, FetchingSource) and source.missed
    }


async def fetch_for_source(runtime: LoopRuntime, name: str, source: FetchingSource) -> None:
    """Its progress is stored as a trigger's is."""
    from archond.triggers.missed.loop import Intake, MissedLoop

    assert source.missed is not None
    progress = partial(triggers.enable, source=name, binding="", revision=source.missed.hook)
    tell = partial(_raise_alerts, name, _watch(runtime.home.id))
    intake = Intake(name, progress, source.read_unsigned, _accept, tell)
    await MissedLoop(runtime, source.missed, intake).run()


def left_over(runtime: Live, fetching: Collection[str], tx: Transaction) -> list[str]:
    """This host's sources that no longer fetch, and have deferred deliveries or an alert left."""
    alerted = [each.name for each in alerts.watched(tx, _watch(runtime.home.id))]
    return [
        source
        for source in dict.fromkeys([*deferred.sources(tx), *alerted])
        if source not in fetching
        if (named := trigger_of(source)) is None or named[0] == runtime.host
    ]


async def wind_up(runtime: Live, sources: list[str]) -> None:
    """Deferred deliveries were answered, so they get their receipts whatever has changed since."""

    def step(source: str, tx: Transaction) -> bool:
        if signal := deferred.oldest(tx, source):
            deferred.drop(tx, signal)
            _accept(tx, signal)
        elif not trigger_of(source):
            triggers.disable(tx, source, forget=True)
            for kind in ("broken", "gap"):
                alerts.call_off(tx, f"{kind}:{source}", "It no longer fetches missed deliveries.")
        return signal is not None

    for source in sources:
        while await runtime.commit(partial(step, source)):
            pass


def _accept(tx: Transaction, signal: Signal) -> None:
    with suppress(Conflict):  # Its id has a receipt, and its sender can't be told any more.
        receipts.accept(tx, signal)


def _watch(home: str) -> str:
    return f"missed:{home}"


def _raise_alerts(name: str, watch: str, tx: Transaction) -> None:
    progress, broken = triggers.get(tx, name), f"broken:{name}"
    if progress.failures:
        title, detail = f"The source {name} is failing", progress.own_error or ""
        alerts.raise_alert(tx, Alert(broken, "failing", name, title, detail, "receipts"), watch)
    elif alerts.is_raised(tx, broken):
        alerts.clear_alert(tx, broken)
    if progress.gap and not alerts.is_raised(tx, gap := f"gap:{name}"):
        title = f"The source {name} may have missed events"
        detail = f"{progress.gap} (look at GitHub, then run `archon trigger dismiss {name}`)"
        alerts.raise_alert(tx, Alert(gap, "gap", name, title, detail, "receipts"), watch)
