"""Trying a trigger out: what an event would do, and a real delivery signed with its secret."""

import time
from collections.abc import Callable
from typing import Annotated, NoReturn, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.config.triggers import check_triggers
from archond.errors import Conflict, Invalid, Unavailable
from archond.journal.transaction import Transaction
from archond.model.base import Name, Strict, View, new_id
from archond.model.signal import Match, Miss, Rule, Signal
from archond.model.timetable import Firing
from archond.model.trigger import Poll, Schedule, Watch, Webhook
from archond.model.values import Inputs, as_value
from archond.operations.base import Context, Runtime, operation
from archond.operations.triggers.firing import Armed, NoHost, arm, record
from archond.operations.triggers.readiness import what_is_missing
from archond.operations.triggers.signals import own_host
from archond.operations.triggers.timers import schedule_signal
from archond.sources.hook import Challenge, WebhookReceiver
from archond.sources.interface import Delivery
from archond.sources.matching import signal_of
from archond.sources.poll import Poller
from archond.sources.schemes import scheme_of
from archond.sources.verifier import id_in_headers, sign

T = TypeVar("T")

SEND_SECONDS = 15
MAX_REHEARSED = 100


class Trial(Strict, frozen=True):
    name: str
    body: bytes | None = None
    """A delivery's body, or a poll's result."""
    headers: dict[Annotated[str, Meta(pattern=r"^[!-9;-~]+\Z")], Name] = {}

    def headers_as_sent(self) -> dict[str, str]:
        given = {
            name.lower(): text.encode().decode("latin-1") for name, text in self.headers.items()
        }
        return {"content-type": "application/json"} | given


class Send(Trial, frozen=True):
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


class Rehearsal(View, frozen=True):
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
async def try_trigger(context: Context, request: Trial) -> Rehearsal:
    """What an event would do, its signature aside. Nothing is changed."""
    runtime = context.runtime
    config = await runtime.offload(lambda: check_triggers(runtime.home))
    trigger, host = config.trigger(request.name), own_host(runtime)
    if host is None:
        raise NoHost

    def arm_it(tx: Transaction) -> Armed:
        return arm(tx, runtime.home, host, config, trigger)

    # A fresh home's user exists only until the rollback, so each transaction makes its own.
    trial = await _undone(runtime, arm_it)
    signals = await runtime.offload(lambda: _signals(runtime.home, trial, request)[:MAX_REHEARSED])

    def rehearse(tx: Transaction) -> list[EventOutcome]:
        armed = arm_it(tx)
        return [_verdict(tx, armed, signal) for signal in signals]

    missing = (await what_is_missing(runtime, config, [trigger]))[trigger.name]
    verdicts = await _undone(runtime, rehearse)
    return Rehearsal(trigger.name, trigger.binding, trigger.enabled, missing, verdicts)


@operation("trigger.send", "operator")
async def send_delivery(context: Context, request: Send) -> Sent:
    """Sign a delivery as the trigger's sender would, and post it."""
    runtime = context.runtime
    trigger = (await runtime.offload(lambda: check_triggers(runtime.home))).trigger(request.name)
    if not (isinstance(trigger, Webhook) and trigger.credential):
        hint = f"use `archon trigger fire {trigger.name}`"
        raise Invalid(f"{trigger.name!r} is a {trigger.type}, and takes no deliveries", hint=hint)
    if request.url and not request.url.lower().startswith(("http://", "https://")):
        raise Invalid("The URL must start with http:// or https://")
    address = runtime.addresses.get("webhooks")
    if not (request.url or address):
        enable = f"run `archon trigger enable {trigger.name}`"
        hint = (
            "start `archon serve`"
            if not runtime.is_daemon
            else "see `archon status`"
            if trigger.enabled
            else enable
        )
        raise Conflict("The webhook port is not open", hint=hint)

    scheme, sent_id = scheme_of(trigger), request.delivery_id or new_id()
    sample = as_value({scheme.id_pointer[1:]: sent_id} if scheme.id_pointer else {})
    body = bytes(sample) if request.body is None else request.body
    secret = secrets_of(runtime.home, trigger.credential)[0]
    headers = request.headers_as_sent() | sign(scheme, secret, body, sent_id, time.time())
    url = request.url or f"{address}/hooks/{trigger.name}"
    return Sent(url, sent_id, *await runtime.offload(lambda: _post(url, headers, body)))


def _signals(home: Home, armed: Armed, trial: Trial) -> list[Signal]:
    match armed.trigger:
        case Webhook() as webhook:
            hook = WebhookReceiver(home, armed.source, webhook, armed.binding)
            delivery = Delivery(
                trial.headers_as_sent(), b"{}" if trial.body is None else trial.body
            )
            sent_id = id_in_headers(hook.scheme, delivery.headers)
            signal = hook.interpret(delivery, sent_id)
            if isinstance(signal, Challenge):
                return [
                    Signal(armed.source, None, "", "unsupported", "a challenge, which is echoed")
                ]
            return [signal]
        case Poll(looks=True) as poll:
            if trial.body is None:
                raise Invalid("A poll is tried on a saved result", hint="give it with --body FILE")
            look = Poller(armed.source, poll, armed.binding).read(trial.body, baseline=False)
            bad = (
                [Signal(armed.source, None, "", "malformed", look.problem)] if look.problem else []
            )
            left_out = [signal_of(armed.source, None, "", [miss]) for miss in look.passed_over]
            return bad + look.signals + left_out
        case Schedule() as schedule:
            slot = next(schedule.timetable().slots(time.time()))
            return [schedule_signal(armed, Firing(slot, 0, slot))]
        case Watch() as watch:
            from archond.sources.tree import Tree

            return [armed.signal(Tree(watch, home.path).describe({}))]
    return [armed.signal(None)]


def _verdict(tx: Transaction, armed: Armed, signal: Signal) -> EventOutcome:
    matches = [replace(match, binding=armed.binding) for match in signal.matches]
    status = record(tx, armed, replace(signal, matches=matches)).status
    match [*matches, *signal.misses]:
        case [Match(event_inputs=inputs, rules=rules)]:
            return EventOutcome(
                status, None, signal.delivery_id, rules, armed.binding.launch.inputs | inputs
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


def _post(url: str, headers: dict[str, str], body: bytes) -> tuple[int, str]:
    import httpx

    try:
        reply = httpx.post(
            url,
            content=body,
            headers={name.encode(): value.encode("latin-1") for name, value in headers.items()},
            timeout=SEND_SECONDS,
            trust_env=url.startswith("https:"),  # No proxy gets to read a token.
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable(f"Can't post to {url}: {type(error).__name__}") from error
    return reply.status_code, reply.text[:1000]
