"""A webhook fires for each authentic delivery to /hooks/{name} that passes its rules."""

from typing import Any

import msgspec

from archond import clock
from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.errors import ArchonError
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.duration import duration_in_words
from archond.model.signal import Signal
from archond.model.values import as_value
from archond.sources.interface import Delivery
from archond.triggers.bound import BoundTrigger
from archond.triggers.interface import (
    HOOKS_PATH,
    Advice,
    Clues,
    Hook,
    KeyChanges,
    Receiver,
    SampleEvent,
)
from archond.triggers.runtime import LoopRuntime
from archond.triggers.webhook.settings import WebhookSettings

SHORTEST_SECRET = 16


class Webhook(WebhookSettings, frozen=True):
    @classmethod
    def clues(cls) -> Clues:
        return Clues(("auth",), "--auth", shared_keys=("credential",))

    @classmethod
    def default_binding(cls, keys: KeyChanges) -> KeyChanges:
        """A device that only checks in has nothing to run. Each check-in is a completed run."""
        return {"run": "true"} if keys.get("expect_every") else {}

    @property
    def order_matters(self) -> bool:
        return True

    def in_words(self) -> str:
        if self.missed is None:
            return self._route_in_words()
        fetched = f"fetched from GitHub every {duration_in_words(self.missed.every)}"
        return f"{self._route_in_words()}, or {fetched}" if self.hook else f"On what is {fetched}"

    def _route_in_words(self) -> str:
        scheme = self.scheme()
        if scheme.carrier == "query":
            return f"On {self.url_path}?{scheme.header}=…"
        methods = " or ".join(scheme.methods) if self.methods else "POST"
        return f"On {methods} {self.url_path}, verified as {self.auth}"

    def revision_settings(self) -> object:
        return self.missed and self.missed.deliveries_url

    def shown_settings(self) -> dict[str, Any]:
        settings = super().shown_settings()
        if missed := settings.get("missed"):
            missed["credential"] = missed["credential"]["type"]
        return settings

    def check_ready(self, home: Home) -> None:
        from archond.triggers.webhook.receiver import authenticator_of

        authenticator = authenticator_of(home, self)
        if self.credential:
            authenticator.check()
        if self.missed:
            secrets_of(home, self.missed.credential)

    def advice(self, home: Home) -> list[Advice]:
        if self.credential is None:
            return []
        try:
            shortest = min(map(len, self.secrets(home)))
        except ArchonError:
            return []  # `check_ready` reports that.
        message = f"The secret of {self.name!r} has fewer than {SHORTEST_SECRET} characters"
        fix = "replace it, here and at the sender, with what `openssl rand -hex 32` prints"
        return [Advice(message, fix)] if shortest < SHORTEST_SECRET else []

    def sample_signals(
        self, home: Home, bound: BoundTrigger, event: SampleEvent, now: float
    ) -> list[Signal]:
        from archond.triggers.webhook.receiver import WebhookReceiver

        delivery = self._delivery(event, b"{}")
        return [WebhookReceiver(home, self, bound).read_unsigned(delivery)]

    async def run(self, runtime: LoopRuntime, bound: BoundTrigger) -> None:
        """The listener hands it its deliveries, so it has a loop only to fetch missed ones."""
        if self.missed:
            from archond.triggers.missed.loop import Intake, MissedLoop
            from archond.triggers.webhook.receiver import WebhookReceiver

            read = WebhookReceiver(runtime.home, self, bound).read_unsigned
            intake = Intake(bound.source, bound.progress, read, bound.record)
            return await MissedLoop(runtime, self.missed, intake).run()

        def start(tx: Transaction) -> None:
            bound.progress(tx)
            triggers.note_attempt(tx, bound.source, None)

        return await runtime.commit(start)

    def has_started(self, progress: Progress) -> bool:
        return self.missed is None or progress.seen is not None

    def last_look(self, progress: Progress) -> clock.Timestamp | None:
        if not (self.missed and progress.seen):
            return None
        return clock.stamp(msgspec.json.decode(progress.seen)["looked_at"])

    @property
    def fetches_missed(self) -> bool:
        return self.missed is not None

    @property
    def listens_while_disabled(self) -> bool:
        return self.auth == "gitlab"

    @property
    def hook(self) -> Hook | None:
        """Without a secret it can't verify a delivery, and only fetches them."""
        return self if self.credential else None

    @property
    def url_path(self) -> str:
        return HOOKS_PATH + self.name

    def receiver(self, home: Home, bound: BoundTrigger) -> Receiver:
        from archond.triggers.webhook.receiver import WebhookReceiver

        return WebhookReceiver(home, self, bound)

    def signed(self, home: Home, event: SampleEvent, delivery_id: str, now: float) -> Delivery:
        from archond.sources.verifier import as_sent

        scheme = self.scheme()
        least = as_value({scheme.id_pointer[1:]: delivery_id} if scheme.id_pointer else {})
        delivery = self._delivery(event, bytes(least))
        return as_sent(scheme, self.secrets(home)[0], delivery, delivery_id, now)

    def _delivery(self, event: SampleEvent, default_body: bytes) -> Delivery:
        body, methods = default_body if event.body is None else event.body, self.scheme().methods
        method = "POST" if "POST" in methods else methods[0]
        return Delivery(event.headers, body, method, event.query)
