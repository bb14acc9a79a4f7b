"""`archon trigger rename`, through the real command."""

import tomllib

from tests.support.site import until
from tests.support.triggers import LOG, Sender, define, define_hook, ran, status, until_status

DAILY = ("--every", "1d")
HELD = f"{LOG}; until [ -e go ]; do sleep 0.02; done; echo ended >> ran"


def fire(site, name, n, *options):
    inputs = ("--inputs", "/dev/stdin", *options)
    return site.json("trigger", "fire", name, *inputs, stdin=f'{{"n": "{n}"}}')


def test_unfinished_work_keeps_its_line_and_history_its_trigger(any_site):
    site = any_site
    define(site, "old", *DAILY, "--rate", "9/1h", "--finally", "true", run=HELD)
    define(site, "taken", *DAILY)
    site.serve(host=None)
    first = fire(site, "old", "a", "--delivery-id", "one")
    fire(site, "old", "b")
    before = status(site, "old")
    assert "already a trigger" in site.fails("trigger", "rename", "old", "taken")

    (after,) = site.json("trigger", "rename", "old", "new")["triggers"]
    assert [after[key] for key in ("binding", "next", "fired")] == ["new", before["next"], 2]
    assert "renamed_from" not in (site.home / "triggers.toml").read_text()
    assert fire(site, "new", "a", "--delivery-id", "one")["id"] == first["id"]
    assert fire(site, "new", "b")["bindings"][0]["requestStatus"] == "coalesced"
    fire(site, "new", "c")
    assert ran(site) == ["a"]
    site.write("go", "")
    assert ran(site, 6) == ["a", "ended", "b", "ended", "c", "ended"]
    assert len(site.json("workflow", "runs", "--trigger", "new")["runs"]) == 3
    assert site.sql("SELECT count(*) FROM rate_starts WHERE binding LIKE '%/new'") == [(3,)]
    assert define(site, "old", *DAILY)["recent"] == []


def test_an_open_alert_is_closed_under_the_new_name(site):
    define(site, "old", *DAILY, run="[ -e mended ]")
    site.wait_for(failed := fire(site, "old", "a")["bindings"][0]["requestId"], "failed")
    site.archon("trigger", "rename", "old", "new")
    site.serve(host=None)
    assert status(site, "new")["status"] == "failing"
    ((alert,),) = site.sql("SELECT alert FROM alerts")
    assert '"new failed"' in alert

    site.write("mended", "")
    site.archon("workflow", "resume", failed)
    until_status(site, "new", "active")
    assert site.sql("SELECT subject FROM alerts WHERE is_open = 1") == []


def test_a_crash_between_the_file_and_the_journal_loses_nothing(site):
    define_hook(site, "hook")
    site.write("inbox/known", "")
    define(site, "inbox", "--path", site.project / "inbox", "--debounce", "100ms")
    daemon = site.serve(host=None)
    Sender(daemon).post("hook", {}, "one")
    site.wait_for_runs(1)
    until(lambda: site.sql("SELECT path FROM watched_files"))
    daemon.kill()

    file = site.home / "triggers.toml"
    text = file.read_text()
    for name in ("hook", "inbox"):
        text = text.replace(f'name = "{name}"', f'name = "{name}2"')
        text = text.replace(f'binding = "{name}"', f'binding = "{name}2"\nrenamed_from = "{name}"')
    file.write_text(text)
    site.write("inbox/added", "")
    assert fire(site, "hook2", "x", "--delivery-id", "one")["repeat"]
    daemon = site.serve(host=None)
    assert Sender(daemon).post("hook2", {}, "one").json()["status"] == "duplicate"
    site.wait_for_runs(2)
    until(lambda: not site.sql("SELECT id FROM receipts WHERE source LIKE '%/hook'"))

    assert "must now post to" in site.archon("trigger", "rename", "hook", "hook2").stderr
    assert not any("renamed_from" in each for each in tomllib.loads(file.read_text())["triggers"])
    assert len(ran(site)) == 2
