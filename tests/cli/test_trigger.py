import json
import socket
import tomllib

from archond.config.home import Home
from tests.support.site import until
from tests.support.triggers import define, define_hook, ran, receipts, status, until_status


def in_file(site):
    return tomllib.loads((site.home / "triggers.toml").read_text())


def actors(site, branch):
    tree = {actor["name"]: actor for actor in site.json("status")["actors"]}
    return {child["name"]: child for child in tree[branch]["children"]}


def test_one_line_replaces_a_crontab_entry_on_a_fresh_home(site):
    site.write(site.folder / "bin/restic", '#!/bin/sh\necho "$@" >> ran\n').chmod(0o755)
    env = {"PATH": f"{site.folder}/bin:{site.env['PATH']}", "TZ": "Europe/Berlin"}
    line = ["trigger", "set", "backup", "--run", "restic backup ~/work", "--cron", "30 3 * * *"]
    done = site.archon(*line, "--enable", env=env)
    assert "No daemon is running" in done.stderr and "`archon serve`" in done.stderr
    (view,) = json.loads(done.stdout)["triggers"]
    assert (view["status"], view["description"]) == (
        "stopped",
        "At 03:30 every day (Europe/Berlin)",
    )
    assert [moment[11:16] in ("01:30", "02:30") for moment in view["next"]] == [True] * 3
    assert in_file(site)["bindings"][0]["cwd"] == str(site.project)

    site.archon("trigger", "fire", "backup")
    site.wait_for_runs(1)
    site.serve(host=None)
    site.archon("trigger", "fire", "backup")
    site.wait_for_runs(2)
    assert ran(site) == [f"backup {site.folder}/work"] * 2
    view = status(site, "backup")
    assert (view["fired"], view["recent"][0]["outcome"]) == (2, "completed")
    assert view["lastSuccessAt"]


def test_a_daemon_that_was_started_first_takes_up_the_first_trigger(site):
    daemon = site.serve(host=None)
    assert actors(site, "triggers") == {}
    define(site, "tick", "--every", "1s")
    ran(site, 1)
    site.archon("trigger", "disable", "tick")
    assert actors(site, "triggers") == {}
    assert [event["listener"] for event in daemon.events("listening")].count("webhooks") == 0


def test_enabling_lists_all_that_is_missing_and_changes_nothing(site):
    site.workflow("deploy", "nodes: [{id: a, bash: 'true'}]")
    options = ["--workflow", "deploy", "--credential-env", "KEY", "--map", "branch=/ref"]
    site.archon("trigger", "set", "push", *options, "--binding-setting", "run_as=nobody")
    before = in_file(site)
    said = site.fails("trigger", "enable", "push")
    for lack in ("names no user", "declares no inputs", "KEY is not set", "init --webhook"):
        assert lack in said
    assert in_file(site) == before
    assert len(status(site, "push")["missing"]) == 4
    assert "is disabled" in site.fails("trigger", "fire", "push")


def test_set_changes_only_what_is_named(site):
    define(site, "job", "--cron", "@daily", "--timezone", "Asia/Tokyo", "--expect-every", "2d")
    site.archon("trigger", "set", "job", "--every", "2d", "--at", "04:00", "--overlap", "skip")
    assert status(site, "job")["description"] == "At 04:00 every 2 days (Asia/Tokyo)"
    site.archon("trigger", "set", "job", "--path", ".", "--unset", "overlap")
    assert in_file(site)["triggers"] == [
        {
            "name": "job",
            "binding": "job",
            "type": "watch",
            "enabled": True,
            "expect_every": "2d",
            "path": str(site.project),
        }
    ]
    assert "overlap" not in in_file(site)["bindings"][0]

    before = in_file(site)
    for options, message in [
        (["job", "--setting", "token=hunter2"], "holds a secret"),
        (["job", "--setting", "ignore=[null]"], "no null"),
        (["job", "--unset", "colour"], "no key 'colour'"),
        (["job", "--cron", "* *"], "Wrong number of fields"),
        (["job", "--path", "gone"], "gone does not exist"),
        (["Bad Name", "--run", "true", "--every", "1h"], "lower-case"),
        (["new", "--every", "1h"], "--run COMMAND"),
        (["new", "--run", "true"], "needs a type"),
    ]:
        assert message in site.fails("trigger", "set", *options)
    assert in_file(site) == before


def test_remove_keeps_a_binding_that_another_trigger_uses(site):
    define(site, "one", "--every", "1h")
    site.archon("trigger", "set", "two", "--binding", "one", "--every", "2h")
    define(site, "three", "--every", "3h")
    for name in ("one", "three"):
        assert site.json("trigger", "remove", name, "--yes") == {"removed": name}
    assert [each["name"] for each in in_file(site)["bindings"]] == ["one"]
    assert "no trigger 'one'" in site.fails("trigger", "status", "one")


def test_edits_made_at_once_all_land(site):
    site.archon("init")
    options = ["--run", "true", "--every", "1h"]
    commands = [site.spawn("trigger", "set", f"t{number}", *options) for number in range(6)]
    for command in commands:
        assert command.wait() == 0, command.communicate()[0]
    assert len(in_file(site)["triggers"]) == 6


def test_a_hand_edit_applies_and_a_broken_one_leaves_the_last_good_in_force(site):
    site.archon("trigger", "set", "tick", "--run", "echo old >> ran", "--every", "1s")
    daemon, path = site.serve(host=None), site.home / "triggers.toml"
    good = path.read_text().replace("enabled = false", "enabled = true")
    path.write_text(good)
    ran(site, 1)

    path.write_text(good.replace("old", "new").replace("every", "evry"))
    assert "did you mean 'every'" in until(lambda: daemon.events("triggers_broken"))[0]["error"]
    assert set(ran(site, len(ran(site)) + 1)) == {"old"}
    assert "unknown key 'evry'" in site.json("trigger", "status")["problem"]
    assert "unknown key 'evry'" in site.fails("trigger", "reload")

    path.write_text(good.replace("old", "new"))
    until(lambda: "new" in ran(site))
    daemon.stop()
    path.write_text("host = ")
    assert "not valid TOML" in site.fails("serve")


def test_disabling_keeps_accepted_work_unless_it_is_withdrawn(any_site):
    site = any_site
    site.serve()
    define(site, "job", "--every", "1h", "--overlap", "queue", run="sleep 600")
    for _ in range(3):
        site.archon("trigger", "fire", "job")
    assert site.json("trigger", "disable", "job")["withdrawn"] == 0
    assert site.json("trigger", "disable", "job", "--withdraw")["withdrawn"] == 2
    recent = [each["outcome"] for each in status(site, "job")["recent"]]
    assert recent == ["withdrawn", "withdrawn", "running"]


def test_the_status_follows_its_runs_and_what_it_needs(site):
    site.workflow("job", "nodes: [{id: a, bash: 'test -e fine'}]")
    site.serve()
    site.archon("trigger", "set", "job", "--workflow", "job", "--every", "1h", "--enable")
    site.archon("trigger", "fire", "job")
    assert "exited with code 1" in until_status(site, "job", "failing")["lastError"]
    site.write("fine", "")
    site.archon("trigger", "fire", "job")
    assert until_status(site, "job", "active")["lastSuccessAt"]
    (site.project / ".archon/workflows/job.yaml").unlink()
    assert "no workflow 'job'" in until_status(site, "job", "unavailable")["missing"][0]


def test_a_trial_shows_each_rule_and_changes_nothing(site):
    rules = ["--match", "/ref=main", "--match", "/ref=next", "--match", "header:X-Kind=push"]
    define_hook(site, "push", *rules, "--map", "n=/id")

    def trial(body):
        words = ["trigger", "test", "push", "--body", "-", "-H", "X-Kind: push"]
        return site.json(*words, stdin=body)["verdicts"][0]

    assert trial('{"ref": "next", "id": 7}')["inputs"] == {"n": 7}
    assert trial('{"ref": "dev"}')["rules"][0] == {
        "subject": "/ref",
        "wanted": ["main", "next"],
        "seen": "dev",
        "passed": False,
    }
    outcomes = [
        trial(body)["outcome"] for body in ('{"ref": "main", "id": 1}', '{"ref": "main"}', "{")
    ]
    assert outcomes == ["queued", "rejected", "malformed"]
    assert receipts(site) == site.sql("SELECT * FROM users") == []
    assert "archon serve" in site.fails("trigger", "send", "push")


def test_a_native_schedule_is_installed_and_removed_by_its_file(site):
    site.workflow("job", "nodes: [{id: a, bash: 'echo ran >> ran'}]")
    for program in ("systemctl", "launchctl"):
        site.write(site.folder / "bin" / program, "#!/bin/sh\n").chmod(0o755)
    env, config = {"PATH": f"{site.folder}/bin:{site.env['PATH']}"}, site.fire_file("job")
    done = site.json("trigger", "schedule", "install", "--config", config, env=env)
    assert done == {"bindingId": "job", "schedule": "install"}
    files = list(site.folder.rglob("com.archon.trigger.*"))
    assert any(str(config) in file.read_text() for file in files)
    site.archon("trigger", "schedule", "remove", "--config", config, env=env)
    assert not any(file.exists() for file in files)


def test_firing_a_known_id_is_a_repeat_even_once_its_receipt_is_pruned(any_site):
    site = any_site
    site.write(site.home / "triggers.toml", "[retention]\nkeep_runs = 0\n")
    define(site, "job", "--every", "1d")
    line = ("trigger", "fire", "job", "--delivery-id", "one")
    first = site.json(*line)
    site.wait_for_runs(1)
    again = site.json(*line)
    assert (first["repeat"], again["repeat"], again["id"]) == (False, True, first["id"])

    until(lambda: site.json("prune") and not receipts(site))
    late = site.json(*line)
    assert (late["repeat"], late["id"], late["reason"]) == (True, first["id"], "pruned")
    assert ran(site) == ["ran"]


def test_a_slip_in_a_name_or_an_address_is_explained(site):
    define_hook(site, "deploy")
    for verb in ("enable", "disable", "remove", "send"):
        assert "did you mean 'deploy'?" in site.fails("trigger", verb, "deplo")
    assert "must start with http" in site.fails("trigger", "send", "deploy", "--url", "localhost")


def test_no_name_is_special(site):
    site.serve(host="recovery")
    for name in ("manager", "reload", "tick"):
        define(site, name, "--every", "1h")
    assert list(actors(site, "triggers")) == ["manager", "reload", "tick"]
    site.archon("trigger", "disable", "manager")
    site.archon("trigger", "disable", "tick")
    assert list(actors(site, "triggers")) == ["reload"]
    site.archon("trigger", "fire", "reload")
    ran(site, 1)


def test_a_change_that_does_not_take_effect_is_an_error(site):
    hasty = "import archond.operations.triggers.reloading as r; r.WAIT_SECONDS = 0.2"
    path = site.write("hasty/sitecustomize.py", hasty).parent
    site.archon("init", "--webhook", "--host", "first")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        site.serve(host=None, env={"PYTHONPATH": str(path), "ARCHON_WEBHOOK_PORT": port, "K": "k"})
        hook = ["--run", ":", "--auth", "github", "--credential-env", "K", "--enable"]
        assert f"can't open 127.0.0.1:{port}" in site.fails("trigger", "set", "hook", *hook)
    site.archon("trigger", "remove", "hook")

    site.archon("init", "--host", "second")
    assert "archon restart" in site.fails("trigger", "reload")

    site.archon("init", "--host", "first")
    (copy := Home(site.home).last_good_triggers).unlink()
    copy.symlink_to(site.folder / "missing/copy")
    assert "has not loaded it" in site.fails("trigger", "set", "t", "--run", ":", "--every", "1h")
