"""Large input values, each stored once and read only by those who need all of it.

An input goes from a request's event to its plan and then its run's, and those rows are read whole
by admission and by every list. So they hold only a preview of a large value, and beside their
inputs a map, `large_inputs`, from its name to its digest. The preview has the digest in it, so
previews are equal just when the values are, and can stand for them in a lane's or a twin's key.

A value is written and read in parts, so that neither database makes a copy of the whole.
"""

from collections.abc import Callable
from io import BytesIO
from typing import TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from archond.journal.transaction import Lengthy, Transaction
from archond.model.plan import Plan
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.signal import Signal
from archond.model.values import Inputs, as_value, beginning

T = TypeVar("T")

LARGE_BYTES = 16 * 1024
_LENGTHY_BYTES = 2**20
_PART_BYTES = 256 * 1024
_PREVIEW_LENGTH = 200

Digests = dict[str, str]


def put_aside(tx: Transaction, inputs: Inputs) -> tuple[Inputs, Digests]:
    """Store the large values. Gives the inputs with previews in their place, and their digests."""
    digests = {
        name: _store(tx, value) for name, value in inputs.items() if len(value) > LARGE_BYTES
    }
    previews = {name: _preview(inputs[name], digest) for name, digest in digests.items()}
    return inputs | previews, digests


def shortened(tx: Transaction, plan: Plan, already: Digests) -> Plan:
    """The plan as it is stored. `already` names inputs that were previews when it was made."""
    inputs, digests = put_aside(tx, plan.inputs)
    if not (digests or already):
        return plan
    return replace(plan, inputs=inputs, large_inputs=plan.large_inputs | already | digests)


def note_use(
    tx: Transaction, digests: Digests, *, request_id: str | None = None, run_id: str | None = None
) -> None:
    """Keep these values for as long as that request or run is there."""
    for digest in digests.values():
        tx.run("large_inputs.use", digest=digest, request_id=request_id, run_id=run_id)


def sized(signal: Signal, work: Callable[[Transaction], T]) -> Callable[[Transaction], T]:
    """The work of recording a signal, marked as lengthy if its inputs make it so."""
    size = sum(len(value) for match in signal.matches for value in match.event_inputs.values())
    return Lengthy(work) if size > _LENGTHY_BYTES else work


def whole_run(tx: Transaction, run: Run) -> Run:
    return replace(run, plan=_whole_plan(tx, run.plan)) if run.plan.large_inputs else run


def whole_request(tx: Transaction, request: Request) -> Request:
    plan = request.plan and _whole_plan(tx, request.plan)
    loaded = {
        name: plan.inputs[name] if plan else _load(tx, digest)
        for name, digest in request.large_inputs.items()
    }
    return replace(request, event_inputs=request.event_inputs | loaded, large_inputs={}, plan=plan)


def unused(tx: Transaction) -> list[str]:
    return [digest for (digest,) in tx.rows("large_inputs.unused")]


def delete_if_unused(tx: Transaction, digest: str) -> None:
    tx.run("large_inputs.delete_if_unused", digest=digest)


def move_out_of_rows(tx: Transaction) -> None:
    """The end of their migration. It names only what that schema has, and keeps all other keys."""

    def shorten(stored_plan: str, **user: str) -> dict[str, object]:
        plan = msgspec.json.decode(stored_plan, type=dict[str, Raw])
        inputs, digests = put_aside(tx, msgspec.json.decode(plan.get("inputs", "{}"), type=Inputs))
        note_use(tx, digests, **user)
        return {**plan, "inputs": inputs, "large_inputs": digests}

    for (run_id,) in tx.rows("large_inputs.long_runs", size=LARGE_BYTES):
        plan = shorten(tx.value("large_inputs.run", id=run_id), run_id=run_id)
        tx.run("large_inputs.shorten_run", id=run_id, plan=plan)
    for (request_id,) in tx.rows("large_inputs.long_requests", size=LARGE_BYTES):
        ((event, stored_plan),) = tx.rows("large_inputs.request", id=request_id)
        inputs, digests = put_aside(tx, msgspec.json.decode(event, type=Inputs))
        note_use(tx, digests, request_id=request_id)
        tx.run(
            "large_inputs.shorten_request",
            id=request_id,
            event_inputs=inputs,
            large_inputs=digests,
            plan=stored_plan and shorten(stored_plan, request_id=request_id),
        )


def _whole_plan(tx: Transaction, plan: Plan) -> Plan:
    loaded = {name: _load(tx, digest) for name, digest in plan.large_inputs.items()}
    return replace(plan, inputs=plan.inputs | loaded, large_inputs={})


def _store(tx: Transaction, value: Raw) -> str:
    import hashlib

    json = memoryview(value)
    digest = hashlib.sha256(json).hexdigest()
    if not tx.value("large_inputs.exists", digest=digest):
        for part, start in enumerate(range(0, len(json), _PART_BYTES)):
            piece = bytes(json[start : start + _PART_BYTES])
            tx.run("large_inputs.insert_part", digest=digest, part=part, json=piece)
    return digest


def _load(tx: Transaction, digest: str) -> Raw:
    whole, part = BytesIO(), 0
    while piece := tx.value("large_inputs.part", digest=digest, part=part):
        whole.write(piece)
        part += 1
    return Raw(whole.getvalue())


def _preview(value: Raw, digest: str) -> Raw:
    start = beginning(value, _PREVIEW_LENGTH)
    return as_value(f"{start} [a value of {len(value)} bytes, sha256:{digest}]")
