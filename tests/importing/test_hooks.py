import hmac
import json
import socket
import subprocess
from urllib.parse import urlencode

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archond.importing.hooks import read_hooks_file
from archond.importing.hooks_file import read_hooks
from tests.support.programs import need
from tests.support.site import until

SECRET = 's3cret "with" $odd \\ parts'


def part(source, name):
    return {"source": source, "name": name}


def equals(source, name, value):
    return {"match": {"type": "value", "value": value, "parameter": part(source, name)}}


def pattern(name, regex):
    return {"match": {"type": "regex", "regex": regex, "parameter": part("payload", name)}}


def signature(kind="sha256", header="X-Hub-Signature-256", secret=SECRET):
    test = {"type": f"payload-hmac-{kind}", "secret": secret, "parameter": part("header", header)}
    return {"match": test}


ADDRESS = {"match": {"type": "ip-whitelist", "ip-range": "10.0.0.0/8"}}
MAIN = equals("payload", "ref", "main")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("hooks") / "hooks.json"

    def read(rule=None, **keys):
        hook = {"id": "h", "execute-command": "true", "trigger-rule": rule} | keys
        path.write_text(json.dumps([hook], indent="\t"))
        (entry,) = read_hooks_file(path, "/srv")
        return entry

    return read


@pytest.mark.parametrize(
    "rule",
    [
        ADDRESS,
        {"and": [signature(), ADDRESS]},
        {"or": [signature(), MAIN]},
        {"not": signature()},
        signature("sha512"),
        signature("sha1", "X-Signature"),
        signature(secret=""),
        signature(secret=" padded "),
        {"and": [signature(), equals("header", "X-Api-Key", SECRET)]},
        {"and": [signature(), equals("payload", "password", SECRET)]},
        {"match": {"type": "scalr-signature", "secret": SECRET}},
        {"match": {"type": "of-some-later-version"}},
        pattern("token", "^abc$"),
    ],
)
def test_a_proof_without_an_equal_is_named_and_its_secret_is_not(read, rule):
    (lost,) = read(rule).lost
    assert lost.startswith("The authentication rule")
    assert SECRET not in lost


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"or": []},
        {"not": MAIN},
        {"or": [MAIN, equals("header", "X-GitHub-Event", "ping")]},
        {"and": [MAIN, equals("payload", "ref", "next")]},
        equals("request", "method", "GET"),
        pattern("ref", "main"),
        pattern("ref", "^main|next$"),
        pattern("ref", "^v1.0$"),
    ],
)
def test_a_filter_without_an_equal_is_named(read, rule):
    (lost,) = read(rule).lost
    assert lost.startswith("The rule")


def rules():
    leaves = st.sampled_from([ADDRESS, MAIN, signature(), equals("header", "X-Token", SECRET)])
    return st.recursive(
        leaves,
        lambda inner: st.one_of(
            st.fixed_dictionaries({"and": st.lists(inner, max_size=3)}),
            st.fixed_dictionaries({"or": st.lists(inner, max_size=3)}),
            st.fixed_dictionaries({"not": inner}),
        ),
    )


@given(rules())
def test_unless_something_is_listed_the_trigger_admits_no_more_than_the_rule(read, rule):
    entry = read(rule)
    checked = [MAIN] if "match" in entry.trigger else []
    if entry.secret == SECRET:
        is_token = entry.trigger["auth"] == "token"
        checked.append(equals("header", "X-Token", SECRET) if is_token else signature())

    def follows(rule):
        """Whatever the tests that the trigger does not make would say."""
        match rule:
            case {"and": parts}:
                return all(map(follows, parts))
            case {"or": parts}:
                return any(map(follows, parts))
        return rule in checked

    assert entry.lost or follows(rule)


def test_keys_count_in_any_letter_case_and_an_unknown_one_keeps_the_hook_out(read):
    assert read(**{"Pass-Arguments-To-Command": [part("entire-query", "")]}).lost
    assert "trigger-rules" in read(**{"trigger-rules": ADDRESS}).obstacle


def test_a_signature_is_kept_before_a_token_and_a_projects_key_is_only_a_filter(read):
    token, project = equals("url", "token", "abc"), equals("payload", "project.key", "WEB")
    entry = read({"and": [project, token, signature()]})
    assert (entry.trigger["auth"], entry.secret) == ("hmac-sha256", SECRET)
    assert entry.trigger["match"] == {"field:project.key": "WEB"}
    assert entry.lost == ["The authentication rule value of url 'token'"]


def test_the_proof_is_never_mapped_to_an_input(read):
    entry = read(equals("url", "key", "abc"), **{"pass-arguments-to-command": [part("url", "key")]})
    assert (entry.trigger["auth"], entry.trigger["parameter"]) == ("url", "key")
    assert entry.lost == ["The value of url 'key', which would be passed as empty"]


def test_a_hook_without_a_proof_gets_a_secret(read):
    first, second = read(MAIN), read(MAIN)
    assert first.trigger["auth"] == "token"
    assert first.secret != second.secret
    assert "X-Archon-Token" in first.notes[0]


def test_json_may_write_a_character_as_two_escapes(tmp_path):
    hooks = [{"id": "a", "response-message": "go \U0001f680 \\ud83d\\ude80 \\\U0001f680"}]
    (file := tmp_path / "hooks.json").write_text(json.dumps(hooks, indent="\t"))
    assert read_hooks(file) == hooks


def test_a_hook_is_imported_without_a_rule_only_when_told_to(site):
    file = site.write(
        "hooks.yaml",
        """\
        - id: Deploy
          execute-command: /bin/true
          trigger-rule:
            and:
              - match: {type: ip-whitelist, ip-range: 10.0.0.0/8}
              - match:
                  type: payload-hmac-sha256
                  secret: "{{ getenv "DEPLOY_KEY" | js }}"
                  parameter: {source: header, name: X-Gitea-Signature}
              - match: {type: value, value: true, parameter: {source: payload, name: a/b.0}}
        - id: templated
          execute-command: "{{ getenv "HOME" }}/run"
        - just a word
        """,
    )
    done = site.archon("import", "webhook", file, check=False)
    assert done.returncode == 2
    assert "not carried over: The authentication rule ip-whitelist of 10.0.0.0/8" in done.stdout
    assert done.stdout.count("is LEFT OUT") == 3
    assert not site.home.joinpath("triggers.toml").exists()

    done = site.archon("import", "webhook", file, "--drop-rules", check=False)
    assert "DROPPED: The authentication rule ip-whitelist of 10.0.0.0/8" in done.stdout
    assert "no longer /hooks/Deploy" in done.stdout
    (trigger,) = site.json("trigger", "status")["triggers"]
    assert trigger["status"] == "disabled"
    assert "DEPLOY_KEY is not set" in str(trigger["missing"])
    assert trigger["settings"]["match"] == {"field:a/b.0": "true"}
    assert trigger["settings"]["prefix"] == ""


@pytest.mark.parametrize("text", ["", "{}", "[{", '[{"id": "a", "ID": "b"}]'])
def test_a_file_that_is_no_list_of_hooks_changes_nothing(site, text):
    assert site.fails("import", "webhook", site.write("hooks.json", text)).startswith("Error:")
    assert not site.home.exists()


RECORDER = """\
#!/bin/bash
who=$(printenv HOOK_who.name || echo unset)
seen=$(printf '%s|' "$PWD" "$@" "$STAGE" "$who"; cat - "${NOTE:-/dev/null}")
echo "$seen" >> "$OUT"
"""


def test_imported_hooks_run_what_webhook_itself_runs(site):
    program = need("webhook")
    site.write("record", RECORDER).chmod(0o755)
    common = {
        "execute-command": "record",
        "command-working-directory": str(site.project),
        "include-command-output-in-response": True,
    }
    hooks = [
        {
            "id": "push",
            "pass-arguments-to-command": [
                part("string", "it's $(literal)"),
                part("payload", "commits.0.id"),
                part("header", "X-Event"),
            ],
            "pass-environment-to-command": [
                part("payload", "who.name"),
                part("string", "live $x") | {"envname": "STAGE"},
            ],
            "pass-file-to-command": [
                part("payload", "note") | {"envname": "NOTE", "base64decode": True}
            ],
            "trigger-rule": {
                "and": [
                    signature(),
                    pattern("ref", r"^refs/heads/(main|v1\.0)$"),
                    {"or": [equals("header", "X-Event", name) for name in ("push", "tag")]},
                ]
            },
        },
        {
            "id": "form",
            "parse-parameters-as-json": [part("payload", "payload")],
            "pass-arguments-to-command": [part("payload", "payload.n")],
            "trigger-rule": equals("header", "X-Gitlab-Token", SECRET),
        },
        {
            "id": "device",
            "http-methods": ["get", "PUT "],
            "pass-arguments-to-command": [part("url", "a.b"), part("query", "note")],
            "pass-environment-to-command": [part("url", "who") | {"envname": "HOOK_who.name"}],
            "pass-file-to-command": [part("url", "note") | {"envname": "NOTE"}],
            "trigger-rule": {"and": [equals("url", "key", "sesame"), equals("url", "on", "1")]},
        },
        {
            "id": "batch",
            "pass-arguments-to-command": [
                part("payload", "root.0.app.kind"),
                part("entire-payload", ""),
            ],
            "trigger-rule": {
                "and": [equals("url", "token", "sesame"), equals("payload", "root.0.event", "open")]
            },
        },
        {
            "id": "any",
            "pass-arguments-to-command": [part("payload", "app.kind"), part("entire-payload", "")],
            "trigger-rule": equals("url", "token", "sesame"),
        },
    ]
    file = site.write("hooks.json", json.dumps([common | hook for hook in hooks]))

    def push(ref, event="push", secret=SECRET):
        document = {
            "ref": f"refs/heads/{ref}",
            "commits": [{"id": 12345678901234567890}],
            "who": {"name": f"`touch x` '{ref}\" *"},
            "note": "aGVsbG8=",
        }
        body = json.dumps(document).encode()
        mac = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
        headers = {"X-Hub-Signature-256": mac, "X-Event": event, "Content-Type": "application/json"}
        return "POST", "push", body, headers

    def form(token):
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        return "POST", "form", urlencode({"payload": '{"n": 7}'}), kind | {"X-Gitlab-Token": token}

    def call(method, address, document=None):
        body = b"" if document is None else json.dumps(document).encode()
        return method, address, body, {"Content-Type": "application/json"} if body else {}

    deliveries = [
        call("GET", "device?key=sesame&on=1&a.b=%24(touch+x)&a.b=2&who=Zo%C3%AB&note=hi"),
        *(call("PUT", "device?key=sesame&on=1"), call("POST", "device?key=sesame&on=1")),
        *(call("GET", "device?key=sesame&on=0"), call("GET", "device?key=wrong&on=1")),
        call("POST", "batch?token=sesame", [{"app.kind": "flat", "event": "open"}]),
        call("POST", "batch?token=sesame", [{"app": {"kind": 1.50}, "event": "open"}]),
        call("POST", "batch?token=sesame", [{"event": "close"}]),
        call("PATCH", "any?token=sesame", {"app": {"kind": "deep"}, "app.kind": "flat"}),
        *(
            call("DELETE", "any?token=sesame", {"app": {"kind": True}}),
            call("GET", "any?token=sesame"),
        ),
        *(push("main"), push("main"), push("v1.0", "tag"), form(SECRET)),
        *(push("v1x0"), push("main", "issue"), push("main", secret="wrong"), form("wrong")),
    ]

    def deliver(address):
        with httpx.Client(trust_env=False, timeout=60) as http:
            for method, name, body, headers in deliveries:
                http.request(method, f"{address}/hooks/{name}", content=body, headers=headers)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [program, "-ip", "127.0.0.1", "-port", str(port), "-hooks", file]
    with subprocess.Popen(argv, env=site.env | {"OUT": "theirs"}) as peer:
        try:
            until(lambda: _accepts(port))
            deliver(f"http://127.0.0.1:{port}")
        finally:
            peer.kill()

    site.write(site.home / ".env", "OUT=ours")
    assert SECRET not in site.archon("import", "webhook", file).stdout
    site.archon("init", "--webhook")
    config = site.home / "triggers.toml"
    config.write_text(config.read_text().replace("[[triggers]]", "[[triggers]]\nenabled = true"))
    deliver(site.serve(host=None).address("webhooks"))
    site.wait_for_runs(11)
    assert site.sql("SELECT count(*) FROM requests") == [(11,)]
    ours, theirs = (
        sorted((site.project / name).read_text().splitlines()) for name in ("ours", "theirs")
    )
    assert ours == theirs
    assert not any(each["warnings"] for each in site.json("trigger", "status")["triggers"])
    assert "s3cret" not in (site.home / "triggers.toml").read_text()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
