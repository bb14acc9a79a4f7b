"""Sources as an operator configures them, and deliveries as their senders sign them."""

import hashlib
import hmac
import json
from datetime import UTC, datetime

from standardwebhooks import Webhook

from archond.sources.interface import Delivery
from archond.sources.loading import load_sources

STANDARD_SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
GITHUB_SECRET = "It's a Secret to Everybody"


def binding(name="only", *, user="someone", cwd="/srv", workflow="work", host="lab", **keys):
    launch = {"cwd": str(cwd), "workflowName": workflow, "inputs": {}}
    return {
        "bindingId": name,
        "hostId": host,
        "runAsUserId": user,
        "resource": name,
        "overlap": "queue",
        "launch": launch | {"isolation": {"kind": "in-place"}},
        **keys,
    }


def standard_source(*bindings):
    config = {"version": 1, "signingSecretEnv": "ORDERS_SECRET", "bindings": bindings}
    return {"sourceInstanceId": "orders", "module": "standard-webhooks", "config": config}


def github_source(*bindings):
    config = {
        "version": 1,
        "host": "github.com",
        "webhookSecretEnv": "WEBHOOK_SECRET",
        "bindings": bindings,
    }
    return {"sourceInstanceId": "hub", "module": "github", "config": config}


def write_sources(folder, *sources):
    """Write the sources file and the secrets that it names into a home's folder."""
    (folder / ".env").write_text(
        f'ORDERS_SECRET={STANDARD_SECRET}\nWEBHOOK_SECRET="{GITHUB_SECRET}"\n'
    )
    path = folder / "sources.json"
    path.write_text(json.dumps({"version": 1, "sources": sources}))
    return path


def load(home, source):
    (loaded,) = load_sources(home, write_sources(home.path, source)).values()
    return loaded


def standard_delivery(body, delivery_id="msg_1"):
    """Signed by the reference library."""
    now = datetime.now(UTC)
    headers = {
        "webhook-id": delivery_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(STANDARD_SECRET).sign(delivery_id, now, body),
    }
    return Delivery(headers, body.encode())


def github_delivery(event, body, delivery_id="d-1", **headers):
    signature = hmac.new(GITHUB_SECRET.encode(), body, hashlib.sha256).hexdigest()
    headers |= {
        "x-github-event": event,
        "x-github-delivery": delivery_id,
        "x-hub-signature-256": f"sha256={signature}",
    }
    return Delivery(headers, body)


def expected_github_event(event, payload):
    """The kind and action that Archon gives a payload, or None if it supports none."""
    action = payload.get("action")
    if event == "status" or (event == "check_run" and action in ("created", "completed")):
        return "check.changed", "changed"
    if (event, action) == ("issue_comment", "created"):
        return "comment.changed", "created"
    if event not in ("issues", "pull_request"):
        return None
    kind = "issue.lifecycle" if event == "issues" else "pr.lifecycle"
    return {
        "labeled": ("label.changed", "added"),
        "unlabeled": ("label.changed", "removed"),
        "synchronize": (kind, "head_updated"),
        "ready_for_review": (kind, "ready"),
        "converted_to_draft": (kind, "drafted"),
        **{word: (kind, word) for word in ("opened", "edited", "closed", "reopened")},
    }.get(action)
