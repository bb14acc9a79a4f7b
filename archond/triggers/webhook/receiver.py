"""Verifying a delivery to a webhook trigger, and reading it into a signal."""

import msgspec
from msgspec.structs import replace

from archond.blocking.jobs import BRIEF_SECONDS
from archond.config.home import Home
from archond.config.secrets import look_up_secrets
from archond.errors import ConfigError
from archond.journal.receipts import as_key
from archond.model.pointer import HEADER, QUERY, header_in, query_in
from archond.model.receipt import Accepted
from archond.model.signal import Signal
from archond.model.values import as_text, as_value
from archond.sources import slack
from archond.sources.authenticator import Authenticator
from archond.sources.bodies import is_form, read_body, unpacked
from archond.sources.document import Document, Inexact, Malformed
from archond.sources.interface import Delivery, Response
from archond.sources.matching import Condition, Matcher, signal_of
from archond.sources.schemes import PushMarks
from archond.sources.verifier import delivery_id, id_in_headers
from archond.triggers.bound import BoundTrigger
from archond.triggers.webhook.settings import WebhookSettings


def authenticator_of(home: Home, webhook: WebhookSettings) -> Authenticator:
    """Raises ConfigError if the webhook's receipts would hold the proof of its sender."""
    scheme = webhook.scheme()
    word, name_in = ("parameter", query_in) if scheme.carrier == "query" else ("header", header_in)
    if scheme.header in map(name_in, _references(webhook)):
        raise ConfigError(
            f"The {word} {scheme.header} proves the sender, so it can't be kept in a receipt",
            hint="take it out of `match` and `inputs`",
        )
    return Authenticator(scheme, lambda: webhook.secrets(home))


class WebhookReceiver:
    def __init__(self, home: Home, webhook: WebhookSettings, bound: BoundTrigger) -> None:
        self._scheme = scheme = webhook.scheme()
        self._authenticator = authenticator_of(home, webhook)
        self._credential = webhook.credential
        conditions = [
            Condition(subject, wanted, subject in scheme.any_case)
            for subject, wanted in webhook.wanted().items()
        ]
        self._source = bound.source
        self._matcher = Matcher(bound.binding, conditions, webhook.mapping, webhook.optional)
        self._reads_body = scheme.id_pointer is not None or not all(
            each.startswith((HEADER, QUERY)) for each in _references(webhook)
        )

    async def look_up_secrets(self) -> None:
        if self._credential:
            await look_up_secrets(self._credential, BRIEF_SECONDS)

    def receive(self, delivery: Delivery) -> Signal | Response:
        """Raises Refused, or else Invalid or TooLarge for a body that can't be read."""
        return self._read(delivery, self._authenticator.authenticate(delivery))

    def read_unsigned(self, delivery: Delivery) -> Signal:
        """What a delivery would ask for if it were authentic."""
        found = self._read(delivery, id_in_headers(self._scheme, delivery.headers))
        if isinstance(found, Response):
            return Signal(self._source, None, "", "unsupported", "a challenge, which is echoed")
        return found

    def answer(self, delivery: Delivery, accepted: Accepted) -> Response:
        scheme = self._scheme
        if delivery.method not in scheme.methods:
            allowed = ", ".join(scheme.methods)
            error = msgspec.json.encode({"error": f"This trigger takes {allowed}"})
            return Response(405, error, headers=((b"allow", allowed.encode()),))
        if scheme.is_slack and is_form(delivery.headers):
            # Slack shows any answer to whoever typed the command or pressed the button.
            return Response(200, content_type=b"text/plain")
        answer = {"status": accepted.status, "job": accepted.request_id}
        return Response(scheme.status, msgspec.json.encode(answer))

    def _read(self, delivery: Delivery, sent_id: str | None) -> Signal | Response:
        """What an authentic delivery asks for."""
        scheme, headers, digest = self._scheme, delivery.headers, delivery.digest()
        if delivery.method not in scheme.methods:
            reason = f"{delivery.method} is not among the trigger's `methods`"
            return Signal(self._source, None, digest, "unsupported", reason)
        if scheme.ping_header and headers.get(scheme.ping_header) == "ping":
            return Signal(self._source, sent_id, digest, "unsupported", "ping")
        if not self._reads_body:
            unpacked(headers, delivery.body)  # Its limit is the same for every trigger.
            document = Document(b"null", headers, delivery.query)
        else:
            document = read_body(headers, delivery.body, delivery.query)
            try:
                document.check()
                if scheme.is_slack:
                    if echo := slack.answer_to_challenge(document):
                        return echo
                    if notice := slack.why_no_event(document):
                        return Signal(self._source, None, digest, "unsupported", notice)
                sent_id = sent_id or _id_at(document, scheme.id_pointer)
            except (Malformed, Inexact) as error:
                return Signal(self._source, sent_id, digest, "malformed", str(error))
        signal = signal_of(self._source, sent_id, digest, [self._matcher.match(document.get)])
        if signal.matches and (push := scheme.push) and headers.get(push.header) == push.event:
            return replace(signal, pushed_ref=_pushed_ref(document, push))
        return signal


def _references(webhook: WebhookSettings) -> list[str]:
    return [*webhook.match, *webhook.mapping.values()]


def _pushed_ref(document: Document, push: PushMarks) -> str | None:
    try:
        repository, ref = document.get(push.repository), document.get("/ref")
    except (Malformed, Inexact):
        return None
    # As JSON, since a journal's text can't hold every character.
    return None if ref is None else as_key(msgspec.json.encode((repository, ref)).decode())


def _id_at(document: Document, pointer: str | None) -> str | None:
    value = document.get(pointer) if pointer else None
    return None if value is None or value == as_value(None) else delivery_id(as_text(value))
