"""Each named trigger's stored progress and counts. They change in the same commit as receipts."""

from collections.abc import Container, Mapping
from typing import TypeVar

import msgspec

from archond import clock
from archond.clock import Timestamp
from archond.journal.transaction import Transaction
from archond.model.alert_wording import shortened
from archond.model.base import Record
from archond.model.changes import TopicChanged
from archond.model.pace import Pace, learn_from
from archond.model.receipt import Accepted, Request, RequestStatus
from archond.model.refusals import Refusal
from archond.model.run import Run, RunStatus
from archond.model.signal import Miss, Outcome, trigger_source

R = TypeVar("R", bound=Record)

FILES_AT_ONCE = 250
"""Watched files are read and written a page at a time, so that deliveries get in between."""

_ANY_TRIGGER = "trigger:"


class Progress(Record, frozen=True):
    source: str
    binding: str = ""
    enabled_at: Timestamp | None = None
    revision: str | None = None
    due_at: Timestamp | None = None
    seen: str | None = None
    note: str | None = None
    last_fired_at: Timestamp | None = None
    last_request: str | None = None
    last_success_at: Timestamp | None = None
    last_error: str | None = None
    last_error_at: Timestamp | None = None
    failures: int = 0
    """How many times in a row the trigger itself has failed."""
    failed_runs: int = 0
    """How many of its runs in a row have failed, or could not be prepared."""
    fired: int = 0
    coalesced: int = 0
    duplicates: int = 0
    missed: int = 0
    own_error: str | None = None
    run_error: str | None = None
    """The latest of each kind. `last_error` is the later of the two."""
    missed_slot: Timestamp | None = None
    """The latest slot that was not run, until a run completes."""
    gap: str | None = None
    """Why events may have been missed for good, until that is dismissed."""
    refused: Refusal | None = None
    """Deliveries that were refused in a row, until one is authentic."""
    pace: Pace | None = None
    memory: str | None = None
    """What its kind has stored with `remember`. Unlike `seen`, it outlives a new revision."""

    def recall(self, kind: type[R]) -> R:
        """Each field of `kind` needs a default, as the memory may be empty or another kind's."""
        return msgspec.json.decode(self.memory or "{}", type=kind)


class _Paced(Record, frozen=True):
    source: str
    pace: Pace | None


class RecentReceipt(Record, frozen=True):
    """A trigger's receipt, with its request and its run if it has them."""

    receipt_id: str
    received_at: Timestamp
    outcome: Outcome
    reason: str | None
    misses: list[Miss]
    request_id: str | None
    request_status: RequestStatus | None
    run_status: RunStatus | None
    error: str | None


def get(tx: Transaction, source: str) -> Progress:
    return tx.one(Progress, "triggers.by_source", source=source) or Progress(source)


def recent(tx: Transaction, source: str, limit: int) -> list[RecentReceipt]:
    """Newest first."""
    return tx.all(RecentReceipt, "triggers.recent", source=source, limit=limit)


def asked_by_another(tx: Transaction, source: str, binding: str, seen: str) -> str | None:
    """The latest request of another trigger that has this binding and has last seen `seen`."""
    asked: str | None = tx.value("triggers.asked_for", binding=binding, seen=seen, source=source)
    return asked


def enable(tx: Transaction, source: str, binding: str, revision: str) -> Progress:
    """Its progress, which is reset if it was disabled or had other settings."""
    progress = get(tx, source)
    if (progress.revision, progress.binding) == (revision, binding):
        return progress
    if progress.revision == revision:
        tx.run("triggers.rebind", source=source, binding=binding)
    else:
        tx.run("triggers.enable", source=source, binding=binding, now=tx.now, revision=revision)
        tx.run("triggers.drop_files", source=source)
        announce(tx, source)
    return get(tx, source)


def disable(tx: Transaction, source: str, *, forget: bool = False) -> None:
    tx.run("triggers.forget" if forget else "triggers.disable", source=source)
    tx.run("triggers.drop_files", source=source)
    announce(tx, source)


def disable_all_but(tx: Transaction, host: str, names: Container[str]) -> None:
    prefix = trigger_source(host, "")
    for (source,) in tx.rows("triggers.enabled", prefix=prefix):
        # The prefix also fits a host whose own name goes on with a slash.
        if (name := source.removeprefix(prefix)) not in names and "/" not in name:
            disable(tx, source)


def move(tx: Transaction, source: str, due: float, missed: int = 0) -> float:
    tx.run("triggers.move", source=source, due_at=clock.stamp(due), missed=missed)
    return due


def see(tx: Transaction, source: str, seen: str) -> None:
    tx.run("triggers.see", source=source, seen=seen)


def remember(tx: Transaction, source: str, memory: Record) -> None:
    tx.run("triggers.remember", source=source, memory=memory)


def note(tx: Transaction, source: str, text: str | None) -> None:
    tx.run("triggers.note", source=source, note=text)


def count(tx: Transaction, source: str, binding: str, accepted: Accepted) -> None:
    if accepted.status == "duplicate":
        tx.run("triggers.duplicate", source=source)
    elif accepted.request_id:
        tx.run(
            "triggers.fired",
            source=source,
            binding=binding,
            now=tx.now,
            request=accepted.request_id,
            coalesced=int(accepted.status == "coalesced"),
        )


def note_attempt(tx: Transaction, source: str, error: str | None) -> None:
    """Record whether the trigger's own work went well."""
    if error is not None:
        tx.run("triggers.failed", source=source, error=_storable(error), now=tx.now)
    if error is not None or tx.changed("triggers.recovered", source=source):
        announce(tx, source)


def note_missed(tx: Transaction, source: str, slot: float) -> None:
    """No run stands for this slot. One that a later run catches up with is only counted."""
    tx.run("triggers.missed", source=source, slot=clock.stamp(slot))
    announce(tx, source)


def note_gap(tx: Transaction, source: str, why: str) -> None:
    """Events may be out of reach for good. No later success makes up for them."""
    tx.run("triggers.gap", source=source, gap=_storable(why))
    announce(tx, source)


def note_refused(tx: Transaction, source: str, in_a_row: Refusal) -> None:
    tx.run("triggers.refused", source=source, refused=in_a_row)
    announce(tx, source)


def note_verified(tx: Transaction, source: str) -> None:
    if tx.changed("triggers.verified", source=source):
        announce(tx, source)


def forgive_failed_runs(tx: Transaction, source: str) -> None:
    tx.run("triggers.forgive_failed_runs", source=source)


def forgive_all(tx: Transaction, source: str) -> None:
    """Its failed runs, missed slot, gap and refused deliveries no longer count against it."""
    tx.run("triggers.forgive_all", source=source)
    announce(tx, source)


def note_run(tx: Transaction, before: Run, run: Run) -> None:
    """An outcome counts for the trigger that asked, and for any whose own request joined this."""
    source = run.source
    if run.status == before.status or not (source and source.startswith(_ANY_TRIGGER)):
        return
    if run.status == "completed":
        key = {"source": source, "binding": run.binding_id, "request": run.id, "now": tx.now}
        for each in tx.all(_Paced, "triggers.run_completed", **key):
            announce(tx, each.source)
            if each.source == source:
                _learn_from(tx, run, each.pace)
    elif run.status == "failed":
        _note_failure(tx, source, run.binding_id, run.id, f"The run {run.id} failed: {run.error}")
    else:
        announce(tx, source)  # It may have been stuck.
        if run.open_pause and run.open_pause.kind not in ("retry", "shutdown"):
            _learn_from(tx, run, get(tx, source).pace)


def _learn_from(tx: Transaction, run: Run, pace: Pace | None) -> None:
    if (learned := learn_from(pace, run, clock.seconds(tx.now))) != pace:
        tx.run("triggers.keep_pace", source=run.source, pace=learned)


def note_rejection(tx: Transaction, request: Request, reason: str) -> None:
    if request.source.startswith(_ANY_TRIGGER):
        error = f"The request {request.id} was rejected: {reason}"
        _note_failure(tx, request.source, request.binding.binding_id, request.id, error)


def _note_failure(
    tx: Transaction, source: str, binding: str | None, request: str, error: str
) -> None:
    key = {"source": source, "binding": binding, "request": request, "now": tx.now}
    for (each,) in tx.rows("triggers.run_failed", **key, error=_storable(error)):
        announce(tx, each)


def files_after(tx: Transaction, source: str, path: str) -> list[tuple[str, str]]:
    return list(tx.rows("triggers.files", source=source, after=path, limit=FILES_AT_ONCE))


def keep_files(tx: Transaction, source: str, versions: Mapping[str, str | None]) -> None:
    for path, version in versions.items():
        if version is None:
            tx.run("triggers.drop_file", source=source, path=path)
        else:
            tx.run("triggers.keep_file", source=source, path=path, version=version)


def announce(tx: Transaction, source: str) -> None:
    tx.announce(TopicChanged("trigger", source.rpartition("/")[2]))


def _storable(error: str) -> str:
    return shortened(error).replace("\0", "").encode(errors="replace").decode()
