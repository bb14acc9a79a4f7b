"""A stand-in for one repository hook's deliveries in GitHub's REST API.

Its paths, parameters and fields are those of the operations `repos/list-webhook-deliveries` and
`repos/get-webhook-delivery` in GitHub's OpenAPI description (version 24.0.0 of @octokit/openapi).
"""

import json
import threading
import time
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from tests.support.services import PATIENCE, Service

TOKEN = "github_pat_for_a_test"
HOOK = "/repos/acme/site/hooks/12345678"
FIRST_ID = 2**62 + 1
"""Beyond what a float can tell apart."""


class GitHubApi(Service):
    def __init__(self, now=time.time):
        super().__init__()
        self.hook = self.url + HOOK
        self.now = now
        self.attempts = []
        """Oldest first, each with its payload."""
        self.unlisted = set()
        self.interfere = lambda call: None
        """Gives an answer in place of the right one, or None."""
        self.resume = threading.Event()
        self._made = 0

    def deliver(self, payload, event="push", guid=None):
        """Note an attempt that failed, and give its guid. Given a guid, it is a redelivery."""
        self._made += 1
        attempt = {
            "id": FIRST_ID + self._made,
            "guid": guid or str(uuid.uuid4()),
            "delivered_at": f"{datetime.fromtimestamp(self.now(), UTC):%Y-%m-%dT%H:%M:%SZ}",
            "redelivery": guid is not None,
            "duration": 0.03,
            "status": "failed to connect",
            "status_code": 502,
            "event": event,
            "action": (payload or {}).get("action"),
            "installation_id": None,
            "repository_id": 456,
            "throttled_at": None,
        }
        self.attempts.append((attempt, payload))
        return attempt["guid"]

    def stall_at(self, name, count):
        """Leave that call unanswered until `resume` is set."""
        self.resume = resume = threading.Event()

        def stall(call):
            if call.name == name and len(self.seen(name)) == count:
                resume.wait(PATIENCE)

        self.interfere = stall

    def respond(self, path, headers, body):
        address = urlsplit(path)
        wanted = address.path.removeprefix(f"{HOOK}/deliveries")
        query = dict(parse_qsl(address.query))
        self.record("get" if wanted else "list", query | {"id": wanted[1:]}, headers)
        if answer := self.interfere(self.calls[-1]):
            return answer
        if headers["authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if not wanted:
            return self.page(query)
        for attempt, payload in self.attempts:
            if wanted == f"/{attempt['id']}":
                return 200, {}, json.dumps(self._detail(attempt, payload), indent=2).encode()
        return 404, {}, {"message": "Not Found"}

    def page(self, query):
        size = min(int(query.get("per_page", 30)), 100)
        start = int(query.get("cursor", f"v1_{2**63}").removeprefix("v1_"))
        listed = [
            attempt
            for attempt, _ in reversed(self.attempts)
            if attempt["id"] <= start and attempt["guid"] not in self.unlisted
        ]
        if not listed[size:]:
            return 200, {}, listed
        following = f"{self.hook}/deliveries?per_page={size}&cursor=v1_{listed[size]['id']}"
        return 200, {"Link": f'<{following}>; rel="next"'}, listed[:size]

    def _detail(self, attempt, payload):
        headers = {
            "content-type": "application/json",
            "X-GitHub-Delivery": attempt["guid"],
            "X-GitHub-Event": attempt["event"],
            "X-GitHub-Hook-ID": HOOK.rpartition("/")[2],
        }
        return attempt | {
            "url": "https://laptop.example/hooks/push",
            "request": {"headers": headers, "payload": payload},
            "response": {"headers": None, "payload": None},
        }
