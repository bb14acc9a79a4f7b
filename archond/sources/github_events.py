"""GitHub's payloads, turned into Archon's event kinds and fields."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Raw
from msgspec.json import Decoder

from archond.clock import Timestamp, stamp
from archond.model.base import Record
from archond.sources.document import Document, Malformed

T = TypeVar("T")

Kind = Literal[
    "issue.lifecycle", "pr.lifecycle", "label.changed", "comment.changed", "check.changed"
]

_ISSUE_ACTIONS = {action: action for action in ("opened", "edited", "closed", "reopened")}
_PR_ACTIONS = _ISSUE_ACTIONS | {
    "synchronize": "head_updated",
    "ready_for_review": "ready",
    "converted_to_draft": "drafted",
}
_LABEL_ACTIONS = {"labeled": "added", "unlabeled": "removed"}

ACTIONS: dict[Kind, list[str]] = {
    "issue.lifecycle": [*_ISSUE_ACTIONS.values()],
    "pr.lifecycle": [*_PR_ACTIONS.values(), "merged"],
    "label.changed": [*_LABEL_ACTIONS.values()],
    "comment.changed": ["created"],
    "check.changed": ["changed"],
}

_EVERY_KIND = ("event.kind", "event.action", "repository.host", "repository.path")
_WITH_SUBJECT = (*_EVERY_KIND, "subject.kind", "subject.number")

FIELDS: dict[Kind, tuple[str, ...]] = {
    "issue.lifecycle": (*_WITH_SUBJECT, "issue.state"),
    "pr.lifecycle": (
        *_WITH_SUBJECT,
        *("pr.state", "pr.draft"),
        *("pr.head.objectId", "pr.head.branch", "pr.base.objectId", "pr.base.branch"),
    ),
    "label.changed": (
        *_WITH_SUBJECT,
        *("label.name", "label.id", "label.actor.id", "label.actor.login"),
    ),
    "comment.changed": (*_WITH_SUBJECT, "comment.id", "comment.author.id", "comment.author.login"),
    "check.changed": (
        *_EVERY_KIND,
        *("check.revision", "check.unit.kind", "check.unit.id", "check.unit.name"),
        *("check.nativeState", "check.nativeResult", "check.phase", "check.result"),
    ),
}

CHECK_PHASES = {
    **dict.fromkeys(("queued", "pending", "waiting", "requested"), "pending"),
    "in_progress": "running",
    **dict.fromkeys(("completed", "success", "failure", "error"), "completed"),
}
CHECK_RESULTS = (
    *("success", "failure", "neutral", "cancelled", "skipped", "timed_out"),
    *("action_required", "stale", "startup_failure", "unknown"),
)
_STATUS_RESULTS = {
    "pending": None,
    "queued": None,
    "success": "success",
    "failure": "failure",
    "error": "failure",
}

Fields = dict[str, str | int | bool | None]


class Event(Record, frozen=True):
    fields: Fields
    """None stands for what this delivery does not say."""
    occurred_at: Timestamp | None
    sender_id: str | None


class Unsupported(Exception):
    """An event or action that no selector can name. The message is a receipt's reason."""


# Only what is declared below is decoded. The rest of a payload is skipped over.

_Word = Annotated[str, Meta(min_length=1)]
_Id = _Word | int
_Number = Annotated[int, Meta(ge=1)]
_Time = Annotated[datetime, Meta(tz=True)]


class _Account(Record, frozen=True):
    id: _Id
    login: str | None = None


class _Repository(Record, frozen=True):
    full_name: _Word


class _Label(Record, frozen=True):
    name: _Word
    id: _Id | None = None


class _Numbered(Record, frozen=True):
    number: _Number


class _Issue(_Numbered, frozen=True):
    state: Literal["open", "closed"] | None = None
    """GitHub leaves it out when an issue is pinned."""
    updated_at: _Time | None = None


class _Revision(Record, frozen=True):
    sha: _Word
    ref: str | None = None


class _PullRequest(_Issue, frozen=True):
    draft: bool | None = None
    merged: bool | None = None
    merged_at: _Time | None = None
    closed_at: _Time | None = None
    head: _Revision | None = None
    base: _Revision | None = None


class _Commented(_Numbered, frozen=True):
    pull_request: Raw = Raw(b"null")


class _Comment(Record, frozen=True):
    id: _Id
    user: _Account | None
    created_at: _Time | None = None


class _CheckRun(Record, frozen=True):
    id: _Id
    name: _Word
    head_sha: _Word
    status: _Word
    pull_requests: list[_Numbered]
    conclusion: str | None = None
    started_at: _Time | None = None
    completed_at: _Time | None = None


class _Payload(Record, frozen=True, kw_only=True):
    repository: _Repository
    sender: _Account | None = None

    def event(self, kind: Kind, action: str, times: list[datetime | None], fields: Fields) -> Event:
        fields["event.kind"] = kind
        fields["event.action"] = action
        fields["repository.host"] = "github.com"
        fields["repository.path"] = self.repository.full_name
        moment = next(filter(None, times), None)
        sender_id = str(self.sender.id) if self.sender else None
        return Event(fields, timestamp(moment) if moment else None, sender_id)


class _Acted(_Payload, frozen=True, kw_only=True):
    action: _Word
    label: _Label | None = None


class _IssuesPayload(_Acted, frozen=True, kw_only=True):
    issue: _Issue


class _PullRequestPayload(_Acted, frozen=True, kw_only=True):
    pull_request: _PullRequest


class _CommentPayload(_Acted, frozen=True, kw_only=True):
    issue: _Commented
    comment: _Comment


class CheckRunPayload(_Acted, frozen=True, kw_only=True):
    check_run: _CheckRun


class _StatusPayload(_Payload, frozen=True, kw_only=True):
    id: _Id
    sha: _Word
    state: _Word
    context: str | None = None
    name: str | None = None
    created_at: _Time | None = None
    updated_at: _Time | None = None


def read_event(name: str, document: Document) -> Event:
    """`name` is the X-GitHub-Event header. Raises Malformed or Unsupported."""
    if name not in _READERS:
        document.check()
        raise Unsupported(f"Unsupported GitHub event: {name[:64]!r}")
    decoder, read = _READERS[name]
    payload = document.decode(decoder)
    if (event := read(payload)) is None:
        raise Unsupported(f"Unsupported GitHub {name} action: {payload.action[:64]!r}")
    return event


def timestamp(moment: datetime) -> Timestamp:
    try:
        return stamp(moment.astimezone(UTC).timestamp())
    except (OverflowError, ValueError) as error:
        raise Malformed("invalid_payload: a time is out of range") from error


def _issues(payload: _IssuesPayload) -> Event | None:
    issue = payload.issue
    subject = _subject("issue", issue)
    if payload.action not in _ISSUE_ACTIONS:
        return _label_change(payload, [issue.updated_at], subject)
    fields = subject | {"issue.state": _required("state", issue.state)}
    return payload.event("issue.lifecycle", payload.action, [issue.updated_at], fields)


def _pull_request(payload: _PullRequestPayload) -> Event | None:
    pr = payload.pull_request
    times = [pr.merged_at, pr.closed_at, pr.updated_at]
    if payload.action not in _PR_ACTIONS:
        return _label_change(payload, times, _subject("pr", pr))
    action = "merged" if payload.action == "closed" and pr.merged else _PR_ACTIONS[payload.action]
    fields = _subject("pr", pr) | {"pr.state": _required("state", pr.state), "pr.draft": pr.draft}
    fields |= _revision("pr.head", pr.head) | _revision("pr.base", pr.base)
    return payload.event("pr.lifecycle", action, times, fields)


def _label_change(payload: _Acted, times: list[datetime | None], subject: Fields) -> Event | None:
    if payload.action not in _LABEL_ACTIONS:
        return None
    label = _required("label", payload.label)
    fields = subject | _account("label.actor", payload.sender)
    fields |= {"label.name": label.name, "label.id": None if label.id is None else str(label.id)}
    return payload.event("label.changed", _LABEL_ACTIONS[payload.action], times, fields)


def _issue_comment(payload: _CommentPayload) -> Event | None:
    if payload.action != "created":
        return None
    comment, issue = payload.comment, payload.issue
    fields = _subject("issue" if issue.pull_request == Raw(b"null") else "pr", issue)
    fields |= {"comment.id": str(comment.id), **_account("comment.author", comment.user)}
    return payload.event("comment.changed", "created", [comment.created_at], fields)


def _check_run(payload: CheckRunPayload) -> Event | None:
    if payload.action not in ("created", "completed"):
        return None
    run = payload.check_run
    is_known = run.conclusion is None or run.conclusion in CHECK_RESULTS
    fields = _check("check", run.id, run.name, run.head_sha, run.status) | {
        "check.nativeResult": run.conclusion,
        "check.result": run.conclusion if is_known else "unknown",
    }
    return payload.event("check.changed", "changed", [run.completed_at, run.started_at], fields)


def _status(status: _StatusPayload) -> Event:
    name = status.context or status.name or "status"
    fields = _check("commit_status", status.id, name, status.sha, status.state) | {
        "check.nativeResult": status.state,
        "check.result": _STATUS_RESULTS.get(status.state, "unknown"),
    }
    return status.event("check.changed", "changed", [status.updated_at, status.created_at], fields)


def _required(name: str, value: T | None) -> T:
    """Insist on a field that only the supported actions must have."""
    if value is None:
        raise Malformed(f"invalid_payload: Object missing required field `{name}`")
    return value


def _subject(kind: str, subject: _Numbered) -> Fields:
    return {"subject.kind": kind, "subject.number": subject.number}


def _account(field: str, account: _Account | None) -> Fields:
    return {f"{field}.id": str(account.id), f"{field}.login": account.login} if account else {}


def _revision(field: str, tip: _Revision | None) -> Fields:
    return {f"{field}.objectId": tip.sha, f"{field}.branch": tip.ref} if tip else {}


def _check(unit: str, unit_id: int | str, name: str, revision: str, state: str) -> Fields:
    return {
        "check.revision": revision,
        "check.unit.kind": unit,
        "check.unit.id": str(unit_id),
        "check.unit.name": name,
        "check.nativeState": state,
        "check.phase": CHECK_PHASES.get(state, "unknown"),
    }


CHECK_RUN = Decoder(CheckRunPayload)

_READERS: dict[str, tuple[Decoder[Any], Callable[[Any], Event | None]]] = {
    "issues": (Decoder(_IssuesPayload), _issues),
    "pull_request": (Decoder(_PullRequestPayload), _pull_request),
    "issue_comment": (Decoder(_CommentPayload), _issue_comment),
    "check_run": (CHECK_RUN, _check_run),
    "status": (Decoder(_StatusPayload), _status),
}
