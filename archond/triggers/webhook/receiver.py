"""Verifying a delivery to a webhook trigger, and reading it into a signal."""

from archond.blocking.jobs import BRIEF_SECONDS
from archond.config.home import Home
from archond.config.secrets import look_up_secrets
from archond.errors import ConfigError
from archond.model.pointer import header_in
from archond.model.signal import Signal
from archond.model.values import as_text, as_value
from archond.sources.authenticator import Authenticator
from archond.sources.document import Document, Inexact, Malformed, read_body
from archond.sources.interface import Delivery
from archond.sources.matching import Condition, Matcher, signal_of
from archond.sources.verifier import delivery_id, id_in_headers
from archond.triggers.bound import BoundTrigger
from archond.triggers.interface import Challenge
from archond.triggers.webhook.settings import WebhookSettings


def authenticator_of(home: Home, webhook: WebhookSettings) -> Authenticator:
    """Raises ConfigError if the webhook's receipts would hold the proof of its sender."""
    scheme = webhook.scheme()
    if scheme.header in _headers_read(webhook):
        raise ConfigError(
            f"The header {scheme.header} proves the sender, so it can't be kept in a receipt",
            hint="take it out of `match` and `inputs`",
        )
    return Authenticator(scheme, lambda: webhook.secrets(home))


class WebhookReceiver:
    def __init__(self, home: Home, webhook: WebhookSettings, bound: BoundTrigger) -> None:
        self._scheme = scheme = webhook.scheme()
        self._authenticator = authenticator_of(home, webhook)
        self._credential = webhook.credential
        self.status = scheme.status
        conditions = [
            Condition(subject, wanted, subject in scheme.any_case)
            for subject, wanted in webhook.wanted().items()
        ]
        self._source = bound.source
        self._matcher = Matcher(bound.binding, conditions, webhook.inputs)
        self._reads_body = None in _headers_read(webhook) or scheme.id_pointer is not None

    async def look_up_secrets(self) -> None:
        if self._credential:
            await look_up_secrets(self._credential, BRIEF_SECONDS)

    def receive(self, delivery: Delivery) -> Signal | Challenge:
        """Raises Refused, or Invalid if a body that must be read is not UTF-8."""
        return self._read(delivery, self._authenticator.authenticate(delivery))

    def read_unsigned(self, delivery: Delivery) -> Signal:
        """What a delivery would ask for if it were authentic."""
        found = self._read(delivery, id_in_headers(self._scheme, delivery.headers))
        if isinstance(found, Challenge):
            return Signal(self._source, None, "", "unsupported", "a challenge, which is echoed")
        return found

    def _read(self, delivery: Delivery, sent_id: str | None) -> Signal | Challenge:
        """What an authentic delivery asks for."""
        scheme, headers, digest = self._scheme, delivery.headers, delivery.digest()
        if scheme.ping_header and headers.get(scheme.ping_header) == "ping":
            return Signal(self._source, sent_id, digest, "unsupported", "ping")
        if not self._reads_body:
            document = Document(b"null", headers)
        else:
            document = read_body(headers, delivery.body)
            try:
                document.check()
                if scheme.answers_challenge and (challenge := _challenge(document)):
                    return challenge
                sent_id = sent_id or _id_at(document, scheme.id_pointer)
            except (Malformed, Inexact) as error:
                return Signal(self._source, sent_id, digest, "malformed", str(error))
        return signal_of(self._source, sent_id, digest, [self._matcher.match(document.get)])


def _headers_read(webhook: WebhookSettings) -> list[str | None]:
    """For each rule and input, the header that it names, or None if it points into the body."""
    return [header_in(each) for each in (*webhook.match, *webhook.inputs.values())]


def _challenge(document: Document) -> Challenge | None:
    if document.get("/type") != as_value("url_verification"):
        return None
    return Challenge(document.get("/challenge") or as_value(None))


def _id_at(document: Document, pointer: str | None) -> str | None:
    value = document.get(pointer) if pointer else None
    return None if value is None or value == as_value(None) else delivery_id(as_text(value))
