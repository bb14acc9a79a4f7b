"""Moving what the journal has of a trigger to its new name.

The file and the journal can't change in one step. So the edit that renames a trigger also gives it
`renamed_from`, and whoever puts that file in force moves the rows. That is safe to repeat, and a
crash at any point leaves only work to finish. There are two stages:

1. `move_present`, in one transaction and before the new name is first used: the progress, and all
   unfinished work, so that old and new requests stand in one line.
2. `move_history`, a page at a time: receipts, ended runs and delivery ids. Until that is done, a
   delivery's id is fetched from the old name just before it is looked up.
"""

from msgspec.structs import replace

from archond.journal import deferred, listing, notices, receipts, requests, triggers
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.base import Record
from archond.model.binding import Binding, binding_key
from archond.model.changes import Sweep
from archond.model.notice import Alert
from archond.model.receipt import Receipt
from archond.model.signal import trigger_source

ROWS_AT_ONCE = 100


class Renaming(Record, frozen=True):
    host: str
    old: str
    new: str
    with_binding: bool
    """Whether its binding had its name, and has changed with it."""

    @property
    def sources(self) -> dict[str, str]:
        return {
            "old": trigger_source(self.host, self.old),
            "new": trigger_source(self.host, self.new),
        }

    @property
    def binding_keys(self) -> dict[str, str]:
        """These are also the names of a binding's own resource."""
        return {"old": binding_key(self.host, self.old), "new": binding_key(self.host, self.new)}

    def of_binding_id(self, name: str) -> str:
        return self.new if self.with_binding and name == self.old else name

    def of_binding(self, binding: Binding) -> Binding:
        if (name := self.of_binding_id(binding.binding_id)) == binding.binding_id:
            return binding
        launch, has_own_resource = binding.launch, binding.resource == binding.key
        return replace(
            binding,
            binding_id=name,
            resource=binding_key(binding.host_id, name) if has_own_resource else binding.resource,
            launch=replace(launch, workflow_name=name) if launch.command else launch,
        )


class _Worded(Record, frozen=True):
    """An alert's row, or an open failure's."""

    subject: str
    alert: Alert
    request_id: str = ""


class _Notice(Record, frozen=True):
    seq: int
    notice: Alert


def count_unfinished(tx: Transaction, source: str) -> int:
    return len(tx.rows("renaming.unfinished", source=source))


def move_present(tx: Transaction, renaming: Renaming) -> None:
    sources = renaming.sources
    if not (binding := triggers.get(tx, sources["old"]).binding):
        return
    if triggers.get(tx, sources["new"]).enabled_at:  # A late delivery has made the old row again.
        triggers.disable(tx, sources["old"], forget=True)
        return
    triggers.disable(tx, sources["new"], forget=True)
    tx.run("renaming.progress", **sources, binding=renaming.of_binding_id(binding))
    tx.run("renaming.watched_files", **sources)
    _move_deferred(tx, renaming)
    unfinished = tx.rows("renaming.unfinished", source=sources["old"])
    _move_alerts(tx, renaming, binding)
    for (receipt_id,) in unfinished:
        _move_receipt(tx, renaming, receipts.get(tx, receipt_id))
    if renaming.with_binding:
        keys = renaming.binding_keys
        tx.run("renaming.resource", **keys)
        tx.run("renaming.drop_resource", **keys)
        tx.run("renaming.drop_rate", **keys)
        tx.run("renaming.rate", **keys)
        tx.run("renaming.rate_starts", **keys)
        tx.run("renaming.drop_costs", **keys)
        tx.run("renaming.costs", **keys)
        tx.run("renaming.drop_hold", **keys)
        tx.run("renaming.hold", **keys)
    tx.announce(Sweep())


def move_history(tx: Transaction, renaming: Renaming) -> bool:
    """One page of it. True if there may be more."""
    move_present(tx, renaming)
    sources = renaming.sources
    page = listing.receipts(tx, listing.ReceiptCriteria(sources["old"]), ROWS_AT_ONCE)
    for receipt in page:
        _move_receipt(tx, renaming, receipt)
    ids = tx.rows("renaming.old_deliveries", old=sources["old"], limit=ROWS_AT_ONCE)
    for (delivery_id,) in ids:
        move_delivery(tx, renaming, delivery_id)
    return bool(page or ids)


def move_delivery(tx: Transaction, renaming: Renaming, delivery_id: str) -> None:
    key = renaming.sources | {"delivery_id": receipts.as_key(delivery_id)}
    tx.run("renaming.copy_delivery", **key)
    tx.run("renaming.drop_delivery", **key)


def _move_deferred(tx: Transaction, renaming: Renaming) -> None:
    while signal := deferred.oldest(tx, renaming.sources["old"]):
        deferred.drop(tx, signal)
        matches = [replace(m, binding=renaming.of_binding(m.binding)) for m in signal.matches]
        deferred.add(tx, replace(signal, source=renaming.sources["new"], matches=matches))


def _move_receipt(tx: Transaction, renaming: Renaming, receipt: Receipt) -> None:
    new = renaming.sources["new"]
    tx.run("renaming.receipt", id=receipt.id, new=new)
    for request in requests.of_receipt(tx, receipt.id):
        binding = renaming.of_binding(request.binding)
        key = {"id": request.id, "resource": binding.resource}
        moved = replace(request, binding=binding)
        twin = receipts.twin_in_line(moved, is_replay=receipt.replay_of is not None)
        tx.run("renaming.request", id=request.id, new=new, binding=binding)
        tx.run("renaming.run", **key, new=new, binding_id=binding.binding_id)
        tx.run("renaming.place", **key, binding=binding.key, twin=twin)
        tx.run("renaming.finally_command", **key)


def _move_alerts(tx: Transaction, renaming: Renaming, binding: str) -> None:
    """With the open failures and the notices, since all go by a subject that has the name in it."""
    old, new = renaming.sources.values()

    def subject_in(lane: str, item: str | None, binding: str) -> dict[str, str]:
        was = alert_wording.runs_subject(old, binding, lane, item)
        return {was: alert_wording.runs_subject(new, renaming.of_binding_id(binding), lane, item)}

    def moved(alert: Alert) -> Alert:
        return alert_wording.renamed(alert, subjects[alert.subject], renaming.old, renaming.new)

    subjects = subject_in("", None, binding)
    if renaming.with_binding:
        was, now = map(alert_wording.spend_subject, renaming.binding_keys.values())
        subjects[was] = now
    for each in tx.all(_Worded, "renaming.failures", source=old):
        request = requests.get(tx, each.request_id)
        subjects |= subject_in(request.lane, request.item, request.binding.binding_id)
        alert = moved(each.alert) if each.subject in subjects else each.alert
        tx.run(
            "renaming.failure", id=each.request_id, source=new, subject=alert.subject, alert=alert
        )

    for each in tx.all(_Worded, "renaming.alerts"):
        if each.subject.endswith(f":{old}"):
            subjects[each.subject] = each.subject.removesuffix(old) + new
        elif each.subject.startswith(prefix := alert_wording.finally_subjects(old)):
            subjects[each.subject] = each.subject.replace(
                prefix, alert_wording.finally_subjects(new)
            )
        if each.subject in subjects:
            key = {"old": each.subject, "new": subjects[each.subject]}
            tx.run("renaming.drop_alert", **key)
            notices.forget(tx, key["new"])
            tx.run("renaming.alert", **key, alert=moved(each.alert))
            for owed in tx.all(_Notice, "renaming.notices", **key):
                tx.run("renaming.notice", **key, seq=owed.seq, notice=moved(owed.notice))
