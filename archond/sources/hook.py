"""A webhook trigger: what it makes of a delivery to /hooks/{name}."""

from msgspec import Raw

from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.errors import ConfigError
from archond.model.base import Record
from archond.model.binding import Binding
from archond.model.pointer import header_in
from archond.model.signal import Signal
from archond.model.trigger import Webhook
from archond.model.values import as_text, as_value
from archond.sources.authenticator import Authenticator
from archond.sources.document import Document, Inexact, Malformed, read_body
from archond.sources.interface import Delivery
from archond.sources.matching import Condition, Matcher, signal_of
from archond.sources.schemes import scheme_of
from archond.sources.verifier import delivery_id


class Challenge(Record, frozen=True):
    """Slack's test of a new address. It is echoed, and starts nothing."""

    challenge: Raw


class WebhookReceiver:
    def __init__(self, home: Home, source: str, trigger: Webhook, binding: Binding) -> None:
        credential = trigger.credential
        assert credential is not None
        self.scheme = scheme = scheme_of(trigger)
        self.authenticator = Authenticator(scheme, lambda: secrets_of(home, credential))
        conditions = [
            Condition(subject, wanted, subject in scheme.any_case)
            for subject, wanted in trigger.wanted().items()
        ]
        headers = [header_in(each) for each in (*trigger.match, *trigger.inputs.values())]
        if scheme.header in headers:
            raise ConfigError(
                f"The header {scheme.header} proves the sender, so it can't be kept in a receipt",
                hint="take it out of `match` and `inputs`",
            )
        self._source = source
        self._matcher = Matcher(binding, conditions, trigger.inputs)
        self._reads_body = None in headers or scheme.id_pointer is not None

    def receive(self, delivery: Delivery) -> Signal | Challenge:
        """Raises Refused, or Invalid if a body that must be read is not UTF-8."""
        return self.interpret(delivery, self.authenticator.authenticate(delivery))

    def interpret(self, delivery: Delivery, sent_id: str | None) -> Signal | Challenge:
        """What an authentic delivery asks for."""
        scheme, headers, digest = self.scheme, delivery.headers, delivery.digest()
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


def _challenge(document: Document) -> Challenge | None:
    if document.get("/type") != as_value("url_verification"):
        return None
    return Challenge(document.get("/challenge") or as_value(None))


def _id_at(document: Document, pointer: str | None) -> str | None:
    value = document.get(pointer) if pointer else None
    return None if value is None or value == as_value(None) else delivery_id(as_text(value))
