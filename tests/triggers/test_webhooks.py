import json
import re
import socket
import subprocess

import pytest

from archond.sources.schemes import SCHEMES
from tests.support.gitea import free_port, running_gitea
from tests.support.manual import PROJECT
from tests.support.programs import need
from tests.support.site import SECRET, until
from tests.support.triggers import LOG, Sender, define_hook, ran, receipts, status, until_status

HELD = f"{LOG}; until [ -e go ]; do sleep 0.05; done"
MANUAL = (PROJECT / "docs/webhooks.md").read_text()


def test_a_real_gitea_starts_a_run_on_push_in_both_modes(site):
    need("gitea")
    daemon = site.serve()
    rules = ["--match", "/repository/full_name=ANN/site", "--match", "header:X-Gitea-Event=push"]
    with running_gitea(site.folder / "gitea") as gitea:
        gitea.create_repository("site")
        for mode in ("json", "form"):
            mapping = ["--map", "n=/head_commit/message"]
            run = f'printf "{mode} %s" "$INPUTS_N" >> ran'
            url = define_hook(site, mode, *rules, *mapping, auth="gitea", run=run)["url"]
            gitea.add_hook("site", url, SECRET, mode)
        gitea.push("site", "Café + 100% & $(more)")
        assert sorted(ran(site, 2)) == [
            f"{mode} Café + 100% & $(more)" for mode in ("form", "json")
        ]
    assert len(site.sql("SELECT DISTINCT delivery_id FROM deliveries")) == 2
    assert "Café" not in daemon.log_path.read_text()


@pytest.mark.parametrize(("overlap", "mapping"), [("coalesce", []), ("latest", ["--map", "n=/n"])])
def test_200_deliveries_during_a_run_give_one_more_run(site, overlap, mapping):
    define_hook(site, "burst", "--overlap", overlap, *mapping, run=HELD)
    sender = Sender(site.serve(host=None))
    sender.post("burst", {"n": 0})
    ran(site, 1)
    answers = [sender.post("burst", {"n": n}).json() for n in range(1, 201)]
    site.write("go", "")
    runs = site.wait_for_runs(2)
    assert receipts(site) == [("matched", None)] * 201
    assert site.sql("SELECT * FROM line") == []
    assert ran(site) == (["0", "200"] if mapping else ["ran", "ran"])
    assert answers[-1] == {"status": "queued" if mapping else "coalesced", "job": runs[1]}


def test_each_preset_takes_what_send_signs_and_knows_a_repeat(site):
    site.serve()
    define_hook(site, "hook")
    for auth, scheme in SCHEMES.items():
        site.archon("trigger", "set", "hook", "--auth", auth, "--overlap", "queue")
        first, again = (site.json("trigger", "send", "hook", "--delivery-id", auth) for _ in "12")
        assert first["status"] == (200 if auth in ("slack", "shopify") else 202)
        statuses = [json.loads(each["reply"])["status"] for each in (first, again)]
        has_id = scheme.id_header or scheme.id_pointer
        assert statuses == ["queued", "duplicate" if has_id else "queued"]


def test_the_table_of_answers(any_site):
    site = any_site
    daemon = site.serve()
    define_hook(site, "blind")
    define_hook(site, "push", "--match", "/ref=refs/heads/main")
    sender = Sender(daemon)

    def post(*args, **options):
        reply = sender.post(*args, **options)
        return reply.status_code, reply.json().get("status")

    assert post("blind", b"\xff not json", "a") == (202, "queued")
    assert sender.post("blind", {"other": 1}, "a").json() == {"status": "duplicate", "job": None}
    assert post("blind", {}, headers={"x-github-event": "ping"}) == (202, "unmatched")
    assert post("push", b"{") == post("push", b"\xff") == (400, None)
    form = {"content-type": "application/x-www-form-urlencoded"}
    body = b"payload=%7B%22ref%22%3A%22refs%2Fheads%2Fmain%22%7D"
    assert post("push", body, "a", form) == (202, "queued")
    assert post("push", {"ref": "refs/heads/dev"}) == post("push", {}) == (202, "unmatched")
    assert post("blind", bytes(32 * 2**20 + 1)) == (413, None)

    missing, unequal, *_ = status(site, "push")["recent"]
    assert missing["detail"] == "/ref: wanted refs/heads/main, it was missing"
    (rule,) = site.json("trigger", "inspect", unequal["receiptId"])["bindings"][0]["rules"]
    assert (rule["wanted"], rule["seen"]) == (["refs/heads/main"], "refs/heads/dev")
    assert (status(site, "blind")["duplicates"], len(site.wait_for_runs(2))) == (1, 2)


def test_refusals_look_alike_are_counted_and_do_not_grow_the_disk(site):
    daemon = site.serve()
    define_hook(site, "push")
    define_hook(site, "off")
    site.archon("trigger", "disable", "off")
    sender, stranger = Sender(daemon), Sender(daemon, secret="other")

    def on_disk():
        return sum(path.stat().st_size for path in site.home.glob("archond.db*"))

    before = on_disk(), len(daemon.events())
    replies = [sender.post("push", {}, headers={"x-hub-signature-256": "sha256=00"})]
    replies += [
        sender.post("push", {}, headers={"x-hub-signature-256": ""}),
        sender.post("off", {}),
    ]
    replies += [stranger.post(name, {}) for n in range(200) for name in ("push", f"guess-{n}")]
    assert {(each.status_code, each.content, tuple(each.headers)) for each in replies} == {
        (401, b"", tuple(replies[0].headers))
    }
    # A page or a line for each would show. The daemon's own housekeeping is far less.
    assert on_disk() < before[0] + 200_000
    assert len(daemon.events()) < before[1] + 10

    listed = site.json("trigger", "status")
    counts = [{r["cause"]: r["count"] for r in each["refused"]} for each in listed["triggers"]]
    assert counts == [{"wrong_signature": 201, "missing_signature": 1}, {"disabled": 1}]
    assert [each[0]["count"] for each in listed["refusedElsewhere"].values()] == [200]
    assert SECRET not in json.dumps(listed)


def test_a_secret_rotates_without_a_restart_and_reaches_no_step(site):
    daemon = site.serve()
    define_hook(site, "push", run='echo "${HOOK_KEY-withheld}" >> ran')

    def accepted(secrets):
        (site.home / ".env").write_text(secrets)
        senders = {key: Sender(daemon, secret=key) for key in ("old", "new", "")}
        return [key for key, each in senders.items() if each.post("push", {}, key).is_success]

    assert accepted("HOOK_KEY=old") == ["old"]
    assert ran(site, 1) == ["withheld"]
    assert accepted('HOOK_KEY="new\nold"') == ["old", "new"]
    assert accepted("HOOK_KEY=new\n") == ["new"]
    assert accepted("HOOK_KEY=") == []
    assert status(site, "push")["status"] == "unavailable"


def test_the_header_that_holds_the_secret_can_not_be_mapped(site):
    define_hook(site, "push", auth="gitlab")
    said = site.fails("trigger", "set", "push", "--map", "n=header:X-Gitlab-Token")
    assert "can't be kept in a receipt" in said


def test_slack_is_answered_while_a_run_goes_on_and_each_event_runs_once(site):
    define_hook(site, "chat", "--overlap", "queue", "--map", "n=/event_id", auth="slack", run=HELD)
    slack, retry = Sender(site.serve(host=None), "slack"), {"x-slack-retry-num": "1"}
    challenge = slack.post("chat", {"type": "url_verification", "challenge": "abc"})
    assert challenge.json() == {"challenge": "abc"}
    replies = [
        slack.post("chat", {"event_id": event}, headers=headers)
        for event, headers in [("Ev1", {}), ("Ev1", retry), ("Ev2", retry)]
    ]
    assert [each.status_code for each in replies] == [200] * 3
    site.write("go", "")
    site.wait_for_runs(2)
    assert (ran(site), len(receipts(site))) == (["Ev1", "Ev2"], 2)


def test_the_port_is_open_only_while_a_webhook_is_enabled(site):
    port = free_port()
    site.serve(env={"ARCHON_WEBHOOK_PORT": str(port)})
    assert not is_open(port)
    assert define_hook(site, "push")["url"] == f"http://127.0.0.1:{port}/hooks/push"
    assert is_open(port)
    site.archon("trigger", "disable", "push")
    until(lambda: not is_open(port))
    site.archon("trigger", "set", "push", "--auth", "gitlab")  # It would suspend the hook.
    assert is_open(port)


@pytest.mark.parametrize("proxy", ["nginx", "caddy"])
def test_the_manuals_proxy_passes_a_large_delivery_on(site, proxy):
    program, port, folder = need(proxy), free_port(), site.folder
    define_hook(site, "push", "--map", "n=/n")
    address = site.serve(host=None).address("webhooks")
    text = re.search(rf"```{proxy}\w*\n(.*?)```", MANUAL, re.DOTALL)[1]
    text = text.replace("127.0.0.1:8787", address.removeprefix("http://"))
    if proxy == "nginx":
        text = re.sub(r" +ssl_cert.*\n", "", text).replace("443 ssl", f"127.0.0.1:{port}")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        text = f"{main} http {{ access_log off; {paths} {text} }}"
        argv = [program, "-e", "stderr", "-c", site.write(folder / "nginx.conf", text)]
    else:
        text = text.replace("hooks.example.com {", f"http://:{port} {{\nbind 127.0.0.1")
        argv = [
            program,
            "run",
            "--config",
            site.write(folder / "Caddyfile", "{\nadmin off\n}\n" + text),
        ]
    with subprocess.Popen(argv, env={"HOME": str(folder)}) as server:
        try:
            until(lambda: is_open(port))
            body = site.write("body.json", json.dumps({"n": 7, "padding": "x" * 2**21}))
            url = f"http://127.0.0.1:{port}/hooks/push"
            assert (
                site.json("trigger", "send", "push", "--body", body, "--url", url)["status"] == 202
            )
        finally:
            server.kill()
    assert ran(site, 1) == ["7"]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_hook_stops_failing_once_its_binding_is_mended(site):
    site.serve()
    define_hook(site, "push")
    path = site.home / "triggers.toml"
    good = path.read_text()
    path.write_text(good.replace("[[bindings]]", '[[bindings]]\nrun_as = "nobody"'))
    until(lambda: status(site, "push")["failures"])
    path.write_text(good)
    assert until_status(site, "push", "active")["failures"] == 0
