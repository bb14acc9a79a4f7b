"""Taking in a delivery. Each path of the webhook port leads to a destination, and `take_in`
does the same for all: verify, count a refusal, commit, answer.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

import msgspec
import trio
from msgspec.structs import replace

from actors.listeners.webhooks.app import Endpoint, Response, examine, refusal
from actors.runtime.live import Live
from archond.errors import ArchonError, ConfigError, Hung, Unauthenticated
from archond.journal import large_inputs, triggers
from archond.journal.transaction import Transaction
from archond.model.health import REFUSALS_IN_A_ROW
from archond.model.receipt import Accepted
from archond.model.refusals import UNKNOWN_NAME
from archond.model.signal import Signal, trigger_source
from archond.operations.runs.github_checks import signal_check
from archond.operations.triggers import submitting
from archond.sources.checks import CompletedCheck, receive_check
from archond.sources.interface import Delivery, WebhookSource
from archond.sources.verifier import Refused
from archond.triggers.bound import BoundTrigger
from archond.triggers.file import TriggersFile
from archond.triggers.interface import HOOKS_PATH, Challenge, Receiver, Trigger

Event = TypeVar("Event")

_CHECKS_PATH = "/webhooks/github"
_OK = Response(200, b"OK", b"text/plain")
_UNAUTHENTICATED = refusal(401, "Unauthenticated")
_MALFORMED = refusal(400, "Malformed payload")
_NOTE_EVERY_SECONDS = 60
"""Anyone can be refused, so refusals must not be a way to make the journal work."""


class Recipient(Protocol[Event]):
    refused: Response
    """Its answer to a delivery that is not authentic, whatever the cause."""

    @property
    def name(self) -> str:
        """What its refusals are counted under."""

    async def reader(self) -> Callable[[Delivery], Event]:
        """What verifies and reads a delivery. Either this or that may raise Unauthenticated."""

    async def commit(self, event: Event) -> Response:
        """Make the event durable, and give the answer."""


async def take_in(runtime: Live, destination: Recipient[Event], delivery: Delivery) -> Response:
    try:
        event = await examine(await destination.reader(), delivery)
    except Unauthenticated as error:
        cause = error.cause if isinstance(error, Refused) else "wrong_signature"
        runtime.refusals.add(destination.name, cause)
        return destination.refused
    except Hung:  # It may be authentic, so its sender should try again.
        runtime.refusals.add(destination.name, "secret_unavailable")
        return refusal(503, "Try again later")
    answer = await destination.commit(event)
    # A malformed delivery has its receipt by now, so that the operator can see what came.
    return _MALFORMED if isinstance(event, Signal) and event.outcome == "malformed" else answer


class Endpoints:
    def __init__(self, runtime: Live, sources: Mapping[str, WebhookSource]) -> None:
        self._runtime = runtime
        self._fixed: dict[str, Endpoint] = {
            f"/webhooks/sources/{name}": partial(take_in, runtime, _Source(runtime, name, source))
            for name, source in sources.items()
        }
        self._fixed[_CHECKS_PATH] = partial(take_in, runtime, _Checks(runtime))
        self._config = TriggersFile()
        self._triggers: dict[str | None, _Trigger] = {}

    def route(self, path: str) -> Endpoint | None:
        if path.startswith(HOOKS_PATH):
            return partial(self._to_trigger, path.removeprefix(HOOKS_PATH))
        return self._fixed.get(path)

    async def _to_trigger(self, name: str, delivery: Delivery) -> Response:
        """The trigger is looked up once the body is here, as it may be disabled meanwhile."""
        runtime, config = self._runtime, self._runtime.triggers
        if config is not self._config:
            self._config, self._triggers = config, {}
        trigger = config.triggers.get(name)
        key = trigger.name if trigger else None  # So that strangers' names take no memory.
        if key not in self._triggers:
            self._triggers[key] = _Trigger(runtime, config, trigger)
        destination = self._triggers[key]
        answer = await take_in(runtime, destination, delivery)
        if answer is destination.refused:
            await destination.note_refusal()
        return answer


class _Trigger:
    """/hooks/{name}. `trigger` is None for the names that triggers.toml does not have."""

    refused = Response(401)
    """Also for an unknown name, so that a stranger can't learn which triggers exist."""

    _bound: BoundTrigger
    _receiver: Receiver | None = None
    _refused_in_a_row = 0
    _noted_at = -math.inf
    _may_be_noted = True
    """Whether the journal may say that it refuses all deliveries, as it may after a restart."""

    def __init__(self, runtime: Live, config: TriggersFile, trigger: Trigger | None) -> None:
        self._runtime = runtime
        self._config = config
        self._trigger = trigger

    @property
    def name(self) -> str:
        if self._trigger is None or self._trigger.hook is None:
            return UNKNOWN_NAME
        return trigger_source(self._runtime.host or "", self._trigger.name)

    async def reader(self) -> Callable[[Delivery], Signal | Challenge]:
        receiver = self._receiver = self._receiver or await self._bind()
        await receiver.look_up_secrets()
        return receiver.receive

    async def _bind(self) -> Receiver:
        """At the first delivery after each reload."""
        runtime, config, trigger = self._runtime, self._config, self._trigger
        if trigger is None or trigger.hook is None:
            raise Refused("unknown_trigger")
        if not (trigger.enabled and config.webhook.enable):
            raise Refused("disabled")
        if (host := runtime.host) is None:
            raise Refused("unavailable")
        try:
            self._bound = await runtime.commit(
                lambda tx: config.bind(tx, runtime.home, host, trigger)
            )
            return trigger.hook.receiver(runtime.home, self._bound)
        except ConfigError as error:
            raise Refused("unavailable") from error

    async def commit(self, event: Signal | Challenge) -> Response:
        if isinstance(event, Challenge):
            return Response(200, msgspec.json.encode(event))
        assert self._receiver is not None
        was_noted, self._refused_in_a_row, self._noted_at = self._may_be_noted, 0, -math.inf

        def record(tx: Transaction) -> Accepted:
            if was_noted:
                triggers.note_verified(tx, self._bound.source)
            return self._bound.record(tx, event)

        accepted = await self._runtime.commit(large_inputs.sized(event, record))
        self._may_be_noted = self._noted_at > -math.inf
        answer = {"status": accepted.status, "job": accepted.request_id}
        return Response(self._receiver.status, msgspec.json.encode(answer))

    async def note_refusal(self) -> None:
        """Enough of them in a row are stored, for the trigger's health."""
        runtime = self._runtime
        latest = max(runtime.refusals.of(self.name), key=lambda each: each.last_at)
        if self._receiver is None or latest.cause == "unavailable":
            return  # The sender is not at fault.
        self._refused_in_a_row += 1
        is_due = trio.current_time() >= self._noted_at + _NOTE_EVERY_SECONDS
        if self._refused_in_a_row >= REFUSALS_IN_A_ROW and is_due:
            self._noted_at, self._may_be_noted = trio.current_time(), True
            in_a_row = replace(latest, count=self._refused_in_a_row)
            # A stranger gets the same answer whatever the state of the journal.
            with suppress(ArchonError):
                await runtime.commit(lambda tx: triggers.note_refused(tx, self.name, in_a_row))


class _Source:
    """/webhooks/sources/{id}."""

    refused = _UNAUTHENTICATED

    def __init__(self, runtime: Live, name: str, source: WebhookSource) -> None:
        self.name = name
        self._runtime = runtime
        self._source = source

    async def reader(self) -> Callable[[Delivery], Signal]:
        return self._source.receive

    async def commit(self, event: Signal) -> Response:
        await submitting.submit(self._runtime.operator, event)
        return _OK


class _Checks:
    """/webhooks/github, for the finished checks that runs wait for."""

    name = _CHECKS_PATH
    refused = _UNAUTHENTICATED

    def __init__(self, runtime: Live) -> None:
        self._runtime = runtime

    async def reader(self) -> Callable[[Delivery], CompletedCheck | None]:
        return partial(receive_check, self._runtime.home)

    async def commit(self, event: CompletedCheck | None) -> Response:
        if event:
            await signal_check(self._runtime.operator, event)
        return _OK
