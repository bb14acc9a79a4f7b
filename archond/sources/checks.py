"""/webhooks/github: the finished checks that a run may be waiting for."""

from archond.clock import Timestamp
from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.errors import Invalid
from archond.model.base import Record
from archond.model.secret import EnvCredential
from archond.sources.authenticator import Authenticator
from archond.sources.bodies import read_body
from archond.sources.document import Malformed
from archond.sources.github_events import CHECK_RUN, timestamp
from archond.sources.interface import Delivery
from archond.sources.schemes import SCHEMES

_SECRET = EnvCredential("WEBHOOK_SECRET")


class CompletedCheck(Record, frozen=True):
    repository: str
    pull_requests: list[int]
    name: str
    revision: str
    conclusion: str
    completed_at: Timestamp


def receive_check(home: Home, delivery: Delivery) -> CompletedCheck | None:
    """None for any other authentic delivery. Raises Unauthenticated or Invalid."""
    Authenticator(SCHEMES["github"], lambda: secrets_of(home, _SECRET)).authenticate(delivery)
    if delivery.headers.get("x-github-event") != "check_run":
        return None
    try:
        payload = read_body(delivery.headers, delivery.body).decode(CHECK_RUN)
        run = payload.check_run
        if payload.action != "completed" or not (run.conclusion and run.completed_at):
            return None
        numbers = sorted({each.number for each in run.pull_requests})
        completed_at = timestamp(run.completed_at)
    except Malformed as error:
        raise Invalid("Malformed payload") from error
    repository = payload.repository.full_name
    return CompletedCheck(repository, numbers, run.name, run.head_sha, run.conclusion, completed_at)
