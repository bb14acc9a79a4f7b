import json
from urllib.parse import quote_plus

import pytest

from archond.errors import ConfigError, Invalid, Unauthenticated
from archond.model.signal import Rule
from archond.sources.checks import CompletedCheck, receive_check
from archond.sources.github_events import ACTIONS
from tests.support.sources import binding, github_delivery, github_source, load, write_sources

REPOSITORY = {"repository": {"full_name": "Acme/Widgets"}, "sender": {"id": 7, "login": "ann"}}
LABEL = {"label": {"id": 2**60 + 1, "name": "bug"}}
ISSUE = {"issue": {"number": 3, "state": "open", "updated_at": "2027-01-02T10:00:00+01:00"}}
PR = {
    "number": 4,
    "state": "closed",
    "draft": False,
    "head": {"sha": "aa", "ref": "fix"},
    "base": {"sha": "bb", "ref": "main"},
}
CHECK = {
    "id": 5,
    "name": "ci",
    "head_sha": "cc",
    "status": "completed",
    "conclusion": "novel",
    "completed_at": "2027-01-02T09:00:00Z",
    "pull_requests": [{"number": 4}, {"number": 4}],
}
EVENTS = [
    ("issues", {"action": "opened", **ISSUE}, "issue.lifecycle", {"issue.state": "open"}),
    (
        "issues",
        {"action": "unlabeled", **ISSUE, **LABEL},
        "label.changed",
        {
            "event.action": "removed",
            "subject.kind": "issue",
            "label.name": "bug",
            "label.id": str(2**60 + 1),
            "label.actor.id": "7",
            "label.actor.login": "ann",
        },
    ),
    (
        "pull_request",
        {"action": "closed", "pull_request": PR | {"merged": True}},
        "pr.lifecycle",
        {
            "event.kind": "pr.lifecycle",
            "event.action": "merged",
            "repository.host": "github.com",
            "repository.path": "Acme/Widgets",
            "subject.number": 4,
            "pr.state": "closed",
            "pr.draft": False,
            "pr.head.objectId": "aa",
            "pr.head.branch": "fix",
            "pr.base.objectId": "bb",
            "pr.base.branch": "main",
        },
    ),
    (
        "issue_comment",
        {
            "action": "created",
            "issue": {"number": 4, "pull_request": {}},
            "comment": {"id": 9, "user": {"id": 8, "login": "bob"}, "body": "cut \ud83d"},
        },
        "comment.changed",
        {
            "subject.kind": "pr",
            "comment.id": "9",
            "comment.author.id": "8",
            "comment.author.login": "bob",
        },
    ),
    (
        "check_run",
        {"action": "completed", "check_run": CHECK},
        "check.changed",
        {
            "check.revision": "cc",
            "check.unit.kind": "check",
            "check.unit.id": "5",
            "check.unit.name": "ci",
            "check.nativeState": "completed",
            "check.nativeResult": "novel",
            "check.phase": "completed",
            "check.result": "unknown",
        },
    ),
    (
        "status",
        {"id": 6, "sha": "dd", "state": "error", "context": "lint", "name": "Acme/Widgets"},
        "check.changed",
        {"check.unit.kind": "commit_status", "check.unit.name": "lint", "check.result": "failure"},
    ),
]


def selecting(kind, mapping=None, name="only", **selector):
    fields = {name: {"source": "field", "field": field} for name, field in (mapping or {}).items()}
    selector = {"kind": kind, "actions": ACTIONS[kind], **selector}
    return binding(name, selector=selector, inputMapping=fields)


def deliver(home, bindings, event, payload):
    body = json.dumps(REPOSITORY | payload).encode()
    return load(home, github_source(*bindings)).receive(github_delivery(event, body))


@pytest.mark.parametrize(("event", "payload", "kind", "fields"), EVENTS)
def test_each_field_reaches_its_input(bare_home, event, payload, kind, fields):
    mapping = {field.replace(".", "_"): field for field in fields}
    signal = deliver(bare_home, [selecting(kind, mapping)], event, payload)
    inputs = signal.matches[0].event_inputs
    assert {mapping[name]: json.loads(bytes(value)) for name, value in inputs.items()} == fields
    assert (signal.delivery_id, signal.actor.id) == ("d-1", "7")


def test_each_binding_gets_its_own_verdict(bare_home):
    def base(**operator):
        return [{"field": "pr.base.branch", **operator}]

    repository = {"host": "GitHub.com", "path": "acme/widgets"}
    bindings = [
        selecting("pr.lifecycle", name="case", repository=repository),
        selecting("pr.lifecycle", name="in", predicates=base(**{"in": ["dev", "main"]})),
        selecting("pr.lifecycle", name="subject", subject={"kind": "pr", "number": 4}),
        selecting("pr.lifecycle", name="branch", predicates=base(equals="Main")),
        selecting("pr.lifecycle", name="merged", actions=["merged"]),
        selecting("pr.lifecycle", name="number", subject={"kind": "pr", "number": 5}),
        selecting("pr.lifecycle", {"sha": "pr.head.objectId"}, name="headless"),
    ]
    payload = {"action": "closed", "pull_request": PR | {"head": None}}
    signal = deliver(bare_home, bindings, "pull_request", payload)
    assert [match.binding.binding_id for match in signal.matches] == ["case", "in", "subject"]
    assert [miss.status for miss in signal.misses] == ["unmatched"] * 3 + ["rejected"]
    assert signal.misses[0].rules[-1] == Rule("pr.base.branch", ["Main"], "main", False)
    assert "'sha' maps 'pr.head.objectId'" in signal.misses[-1].reason


def test_a_literal_is_no_event_input(bare_home):
    literal = {"count": {"source": "literal", "value": [1, None]}}
    bindings = [selecting("issue.lifecycle") | {"inputMapping": literal}]
    signal = deliver(bare_home, bindings, "issues", {"action": "opened", **ISSUE})
    (match,) = signal.matches
    assert (match.event_inputs, bytes(match.binding.launch.inputs["count"])) == ({}, b"[1, null]")
    assert signal.occurred_at == "2027-01-02T09:00:00.000Z"


def test_a_form_is_verified_as_sent_and_then_unwrapped(bare_home):
    body = f"payload={quote_plus(json.dumps(REPOSITORY | ISSUE | {'action': 'opened'}))}".encode()
    form = {"content-type": "application/x-www-form-urlencoded"}
    source = load(bare_home, github_source(selecting("issue.lifecycle")))
    assert source.receive(github_delivery("issues", body, **form)).outcome == "matched"


@pytest.mark.parametrize(
    ("event", "payload", "outcome"),
    [
        ("issues", {"action": "opened"}, "malformed"),
        ("issues", {"action": "labeled", **ISSUE}, "malformed"),
        ("issues", {"action": "pinned", **ISSUE}, "unsupported"),
        ("status", EVENTS[-1][1] | {"updated_at": "0001-01-01T00:00:00+10:00"}, "malformed"),
        ("ping", {}, "unsupported"),
    ],
)
def test_what_no_selector_can_name(bare_home, event, payload, outcome):
    assert deliver(bare_home, [], event, payload).outcome == outcome


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (selecting("pr.lifecycle", actions=["synchronize"]), "choose from .*head_updated"),
        (selecting("issue.lifecycle", {"b": "pr.base.branch"}), "no field of issue.lifecycle"),
        (selecting("check.changed", subject={"kind": "pr", "number": 1}), "has no subject"),
        (selecting("pr.lifecycle", predicates=[{"field": "pr.base.branch"}]), "`equals` or `in`"),
        (selecting("pr.lifecycle", predicates=[{"field": "pr.draft", "equals": "x"}]), "pr.draft"),
        (
            selecting("check.changed", predicates=[{"field": "check.result", "equals": "ok"}]),
            "no value of check.result",
        ),
        (selecting("pr.lifecycle") | {"bindingRevision": None}, "unknown field `bindingRevision`"),
    ],
)
def test_a_selector_that_could_never_match_is_refused(bare_home, wrong, message):
    with pytest.raises(ConfigError, match=f"sources.json: source 'hub': .*{message}"):
        load(bare_home, github_source(wrong))


def test_a_completed_check_names_its_pull_requests(bare_home):
    def check(action, run):
        body = json.dumps(REPOSITORY | {"action": action, "check_run": run}).encode()
        return receive_check(bare_home, github_delivery("check_run", body))

    with pytest.raises(Unauthenticated):
        check("completed", CHECK)
    write_sources(bare_home.path)
    expected = CompletedCheck(
        "Acme/Widgets", [4], CHECK["name"], CHECK["head_sha"], "novel", "2027-01-02T09:00:00.000Z"
    )
    assert check("completed", CHECK) == expected
    assert check("created", CHECK) is None
    with pytest.raises(Invalid, match="Malformed payload"):
        check("completed", {})
