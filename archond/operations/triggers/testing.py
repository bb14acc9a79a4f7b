"""`trigger test` shows what an event would do. `trigger send` posts a real, signed delivery."""

import time
from collections.abc import Callable
from typing import Annotated, NoReturn, TypeVar
from urllib.parse import urlencode

from msgspec import Meta
from msgspec.structs import replace

from archond.errors import Conflict, Invalid, Unavailable
from archond.journal.transaction import Transaction
from archond.model.base import Name, Strict, View, new_id
from archond.model.signal import Match, Miss, Rule, Signal
from archond.model.values import Inputs
from archond.operations.base import Context, Runtime, operation
from archond.operations.triggers.lookup import named_trigger
from archond.sources.interface import Delivery
from archond.triggers.bound import BoundTrigger
from archond.triggers.file import check_triggers
from archond.triggers.interface import SampleEvent
from archond.triggers.readiness import what_is_missing

T = TypeVar("T")

SEND_SECONDS = 15
MAX_TRIED = 100


class TryTrigger(Strict, frozen=True):
    name: str
    body: bytes | None = None
    """A delivery's body, or a poll's result."""
    headers: dict[Annotated[str, Meta(pattern=r"^[!-9;-~]+\Z")], Name] = {}
    query: dict[Name, str] = {}
    """The parameters of a delivery's address."""

    def event(self) -> SampleEvent:
        given = {
            name.lower(): text.encode().decode("latin-1") for name, text in self.headers.items()
        }
        headers = {"content-type": "application/json"} | given
        return SampleEvent(self.body, headers, urlencode(self.query))


class SendDelivery(TryTrigger, frozen=True):
    url: str | None = None
    """Where to post it, if not straight to the daemon."""
    delivery_id: Annotated[str, Meta(pattern=r"^[!-~]+\Z")] | None = None


class EventOutcome(View, frozen=True):
    outcome: str
    """queued, coalesced, duplicate, unmatched, rejected, unsupported or malformed."""
    reason: str | None
    delivery_id: str | None
    rules: list[Rule]
    inputs: Inputs


class TryResult(View, frozen=True):
    name: str
    binding: str
    enabled: bool
    missing: list[str]
    verdicts: list[EventOutcome]
    """One, or for a poll with `items` one for each of the first hundred."""


class Sent(View, frozen=True):
    url: str
    delivery_id: str
    status: int
    reply: str


class _Undo(Exception):
    """Carries a result out of its transaction, and so rolls that back."""


@operation("trigger.test", "admin")
async def try_trigger(context: Context, request: TryTrigger) -> TryResult:
    """What an event would do, its signature aside. Nothing is changed."""
    runtime = context.runtime
    config, trigger, host = await named_trigger(runtime, request.name)

    def bind(tx: Transaction) -> BoundTrigger:
        return config.bind(tx, runtime.home, host, trigger)

    # A fresh home's user exists only until the rollback, so each transaction makes its own.
    first = await _undone(runtime, bind)
    signals = await runtime.offload(
        lambda: trigger.sample_signals(runtime.home, first, request.event(), time.time())
    )

    def record_all(tx: Transaction) -> list[EventOutcome]:
        bound = bind(tx)
        return [_outcome(tx, bound, signal) for signal in signals[:MAX_TRIED]]

    missing = (await what_is_missing(runtime, config, [trigger]))[trigger.name]
    verdicts = await _undone(runtime, record_all)
    return TryResult(trigger.name, trigger.binding, trigger.enabled, missing, verdicts)


@operation("trigger.send", "operator")
async def send_delivery(context: Context, request: SendDelivery) -> Sent:
    """Sign a delivery as the trigger's sender would, and post it."""
    runtime = context.runtime
    trigger = (await runtime.offload(lambda: check_triggers(runtime.home))).trigger(request.name)
    if (hook := trigger.hook) is None:
        hint = f"use `archon trigger fire {trigger.name}`"
        why = "has no `credential`" if trigger.has_deliveries else f"is a {trigger.type}"
        raise Invalid(f"{trigger.name!r} {why}, and takes no deliveries", hint=hint)
    if request.url and not request.url.lower().startswith(("http://", "https://")):
        raise Invalid("The URL must start with http:// or https://")
    address = runtime.addresses.get("webhooks")
    if not (request.url or address):
        enable = f"run `archon trigger enable {trigger.name}`"
        with_daemon = "see `archon status`" if trigger.enabled else enable
        hint = with_daemon if runtime.is_daemon else "start `archon serve`"
        raise Conflict("The webhook port is not open", hint=hint)

    sent_id = request.delivery_id or new_id()
    delivery = hook.signed(runtime.home, request.event(), sent_id, time.time())
    url = request.url or f"{address}{hook.url_path}"
    return Sent(url, sent_id, *await runtime.offload(lambda: _post(url, delivery)))


def _outcome(tx: Transaction, bound: BoundTrigger, signal: Signal) -> EventOutcome:
    matches = [replace(match, binding=bound.binding) for match in signal.matches]
    status = bound.record(tx, replace(signal, matches=matches)).status
    match [*matches, *signal.misses]:
        case [Match(event_inputs=inputs, rules=rules)]:
            return EventOutcome(
                status, None, signal.delivery_id, rules, bound.binding.launch.inputs | inputs
            )
        case [Miss() as miss]:
            return EventOutcome(miss.status, miss.reason, signal.delivery_id, miss.rules, {})
    return EventOutcome(signal.outcome, signal.reason, signal.delivery_id, [], {})


async def _undone(runtime: Runtime, work: Callable[[Transaction], T]) -> T:
    def then_undo(tx: Transaction) -> NoReturn:
        raise _Undo(work(tx))

    try:
        await runtime.commit(then_undo)
    except _Undo as undo:
        result: T = undo.args[0]
    return result


def _post(url: str, delivery: Delivery) -> tuple[int, str]:
    import httpx

    # `url` is shown, so the query, which may hold the secret, is added only here.
    query = delivery.query and ("&" if "?" in url else "?") + delivery.query
    try:
        reply = httpx.request(
            delivery.method,
            url + query,
            content=delivery.body,
            headers={
                name.encode(): value.encode("latin-1") for name, value in delivery.headers.items()
            },
            timeout=SEND_SECONDS,
            trust_env=url.startswith("https:"),  # No proxy gets to read a token.
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable(f"Can't post to {url}: {type(error).__name__}") from error
    return reply.status_code, reply.text[:1000]
