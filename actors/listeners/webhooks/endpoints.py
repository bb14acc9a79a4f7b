"""Taking in a delivery. Each path of the webhook port leads to a recipient, and `take_in`
does the same for all: verify, count a refusal, commit, answer.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

import trio
from msgspec.structs import replace

from actors.listeners.webhooks.app import Endpoint, examine, refusal
from actors.runtime.live import Live
from archond import clock
from archond.errors import ArchonError, ConfigError, Hung, Invalid, TooLarge, Unauthenticated
from archond.journal import deferred, large_inputs, receipts, triggers
from archond.journal.transaction import Transaction
from archond.model.health import REFUSALS_IN_A_ROW
from archond.model.receipt import Accepted
from archond.model.refusals import UNKNOWN_NAME, Refusal
from archond.model.signal import Signal, trigger_source
from archond.operations.runs.github_checks import signal_check
from archond.sources.checks import CompletedCheck, receive_check
from archond.sources.interface import Delivery, Response, WebhookSource
from archond.sources.schemes import METHODS
from archond.sources.slack import is_certificate_check
from archond.sources.verifier import Refused
from archond.triggers.bound import BoundTrigger
from archond.triggers.file import TriggersFile
from archond.triggers.interface import HOOKS_PATH, Receiver, Trigger

Event = TypeVar("Event")

_CHECKS_PATH = "/webhooks/github"
_OK = Response(200, b"OK", b"text/plain")
_UNAUTHENTICATED = refusal(401, "Unauthenticated")
_MALFORMED = refusal(400, "Malformed payload")
_SEND_A_POST = replace(refusal(405, "Send a POST"), headers=((b"allow", b"POST"),))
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

    async def commit(self, delivery: Delivery, event: Event) -> Response:
        """Make the event durable, and give the answer."""

    async def note_refusal(self, delivery: Delivery, cause: str) -> None:
        """Called once a refusal has been counted."""


async def take_in(runtime: Live, recipient: Recipient[Event], delivery: Delivery) -> Response:
    cause: str
    try:
        event = await examine(await recipient.reader(), delivery)
    except Unauthenticated as error:
        if is_certificate_check(delivery):  # Under any name, so that it gives none away.
            return Response(200, content_type=b"text/plain")
        cause = error.cause if isinstance(error, Refused) else "wrong_signature"
        answer = recipient.refused
    except Hung:  # It may be authentic, so its sender should try again.
        runtime.refusals.add(recipient.name, "secret_unavailable")
        return refusal(503, "Try again later")
    except (Invalid, TooLarge) as error:
        cause = "unpacks_too_large" if isinstance(error, TooLarge) else "unreadable_body"
        answer = refusal(error.status, error.message)
    else:
        answer = await recipient.commit(delivery, event)
        # A malformed delivery has its receipt by now, so that the operator can see what came.
        return _MALFORMED if isinstance(event, Signal) and event.outcome == "malformed" else answer
    runtime.refusals.add(recipient.name, cause)
    await recipient.note_refusal(delivery, cause)
    return answer


def _defer(runtime: Live, tx: Transaction, signal: Signal) -> Accepted | None:
    """Put it aside, if older deliveries may have to be fetched first."""
    return deferred.add(tx, signal) if signal.source in runtime.behind else None


class Endpoints:
    def __init__(self, runtime: Live, sources: Mapping[str, WebhookSource]) -> None:
        self._runtime = runtime
        self._fixed: dict[str, Endpoint] = {
            f"/webhooks/sources/{name}": partial(take_in, runtime, _Source(runtime, name, source))
            for name, source in sources.items()
        }
        self._fixed[_CHECKS_PATH] = partial(take_in, runtime, _Checks(runtime))
        self._config = TriggersFile()
        self._triggers: dict[tuple[str | None, type[_Trigger]], _Trigger] = {}

    def route(self, method: str, path: str) -> Endpoint | Response:
        path = path.removesuffix("/")
        if path.startswith(HOOKS_PATH):
            name = path.removeprefix(HOOKS_PATH)
            return partial(self._to_trigger, name) if method in METHODS else _SEND_A_POST
        if path not in self._fixed:
            return refusal(404, "Unknown webhook source")
        return self._fixed[path] if method == "POST" else _SEND_A_POST

    async def _to_trigger(self, name: str, delivery: Delivery) -> Response:
        """The trigger is looked up once the body is here, as it may be disabled meanwhile."""
        runtime, config = self._runtime, self._runtime.triggers
        if config is not self._config:
            self._config, self._triggers = config, {}
        trigger = config.triggers.get(name)
        is_off_for_gitlab = trigger and not trigger.enabled and "x-gitlab-event" in delivery.headers
        kind = _DisabledForGitLab if is_off_for_gitlab else _Trigger
        key = trigger.name if trigger else None, kind  # So that strangers' names take no memory.
        if key not in self._triggers:
            self._triggers[key] = kind(runtime, config, trigger)
        return await take_in(runtime, self._triggers[key], delivery)


class _Trigger:
    """/hooks/{name}. `trigger` is None for the names that triggers.toml does not have."""

    refused = Response(401, headers=((b"www-authenticate", b'Basic realm="archon"'),))
    """The same for every name, known or not, so that a stranger can't learn which triggers exist.
    wget and many devices send their Basic credentials only after they are asked for them."""

    _takes_while_disabled = False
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

    async def reader(self) -> Callable[[Delivery], Signal | Response]:
        receiver = self._receiver = self._receiver or await self._bind()
        await receiver.look_up_secrets()
        return receiver.receive

    async def _bind(self) -> Receiver:
        """At the first delivery after each reload."""
        runtime, config, trigger = self._runtime, self._config, self._trigger
        if trigger is None or trigger.hook is None:
            raise Refused("unknown_trigger")
        if not ((trigger.enabled or self._takes_while_disabled) and config.webhook.enable):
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

    async def commit(self, delivery: Delivery, event: Signal | Response) -> Response:
        if isinstance(event, Response):
            return event
        assert self._receiver is not None
        was_noted, self._refused_in_a_row, self._noted_at = self._may_be_noted, 0, -math.inf

        def record(tx: Transaction) -> Accepted:
            if was_noted:
                triggers.note_verified(tx, self._bound.source)
            return _defer(self._runtime, tx, event) or self._bound.record(tx, event)

        accepted = await self._runtime.commit(large_inputs.sized(event, record))
        self._may_be_noted = self._noted_at > -math.inf
        return self._receiver.answer(delivery, accepted)

    async def note_refusal(self, delivery: Delivery, cause: str) -> None:
        """Enough of them in a row are stored, for the trigger's health."""
        runtime = self._runtime
        if self._receiver is None or cause == "unavailable":
            return  # The sender is not at fault.
        if cause == "missing_signature" and delivery.method in ("GET", "HEAD"):
            return  # A browser or a monitor that looks at the address is no sender.
        self._refused_in_a_row += 1
        is_due = trio.current_time() >= self._noted_at + _NOTE_EVERY_SECONDS
        if self._refused_in_a_row >= REFUSALS_IN_A_ROW and is_due:
            self._noted_at, self._may_be_noted = trio.current_time(), True
            in_a_row = Refusal(cause, self._refused_in_a_row, clock.now())
            # A stranger gets the same answer whatever the state of the journal.
            with suppress(ArchonError):
                await runtime.commit(lambda tx: triggers.note_refused(tx, self.name, in_a_row))


class _DisabledForGitLab(_Trigger):
    """GitLab suspends a hook after four refusals, and stays quiet once the trigger is on again.

    So its authentic deliveries are answered. Their receipts take no id, and it can resend them.
    """

    _takes_while_disabled = True

    async def commit(self, delivery: Delivery, event: Signal | Response) -> Response:
        if isinstance(event, Signal):
            event = Signal(event.source, None, event.digest, "unsupported", "it was disabled")
        return await super().commit(delivery, event)

    async def note_refusal(self, delivery: Delivery, cause: str) -> None:
        """A disabled trigger has no health."""


class _Unnamed:
    """A path that is no named trigger's, so it has no health to store refusals for."""

    refused = _UNAUTHENTICATED

    async def note_refusal(self, delivery: Delivery, cause: str) -> None:
        pass


class _Source(_Unnamed):
    """/webhooks/sources/{id}."""

    def __init__(self, runtime: Live, name: str, source: WebhookSource) -> None:
        self.name = name
        self._runtime = runtime
        self._source = source

    async def reader(self) -> Callable[[Delivery], Signal]:
        return self._source.receive

    async def commit(self, delivery: Delivery, event: Signal) -> Response:
        def record(tx: Transaction) -> Accepted:
            return _defer(self._runtime, tx, event) or receipts.accept(tx, event)

        await self._runtime.commit(large_inputs.sized(event, record))
        return _OK


class _Checks(_Unnamed):
    """/webhooks/github, for the finished checks that runs wait for."""

    name = _CHECKS_PATH

    def __init__(self, runtime: Live) -> None:
        self._runtime = runtime

    async def reader(self) -> Callable[[Delivery], CompletedCheck | None]:
        return partial(receive_check, self._runtime.home)

    async def commit(self, delivery: Delivery, event: CompletedCheck | None) -> Response:
        if event:
            await signal_check(self._runtime.operator, event)
        return _OK
