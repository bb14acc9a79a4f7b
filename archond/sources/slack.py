"""What Slack sends to an app's address besides its events."""

import msgspec

from archond.model.values import as_value
from archond.sources.bodies import is_form
from archond.sources.document import Document
from archond.sources.interface import Delivery, Response

_LONGEST_CHECK_BYTES = 200


def is_certificate_check(delivery: Delivery) -> bool:
    """Slack tries a slash command's address now and then, unsigned, and wants an empty 200."""
    if len(delivery.body) > _LONGEST_CHECK_BYTES or not is_form(delivery.headers):
        return False
    fields = delivery.body.split(b"&")
    return [each for each in fields if not each.startswith(b"token=")] == [b"ssl_check=1"]


def answer_to_challenge(document: Document) -> Response | None:
    """Slack's test of a new address is echoed."""
    if document.get("/type") != as_value("url_verification"):
        return None
    return Response(200, msgspec.json.encode({"challenge": document.get("/challenge")}))


def why_no_event(document: Document) -> str | None:
    """For a receipt, if this is Slack's own notice."""
    if document.get("/type") == as_value("app_rate_limited"):
        return "app_rate_limited: Slack drops this app's events, as there are too many"
    return "ssl_check" if document.get("/ssl_check") == as_value("1") else None
