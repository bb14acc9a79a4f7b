import json
import socket
import subprocess
from pathlib import Path

from tests.support.site import ARCHON, until
from tests.support.triggers import Sender, define_hook


def findings(site, **options):
    """By area, each as one line."""
    done = site.archon("doctor", "--json", check=False, **options)
    report = json.loads(done.stdout)
    assert done.returncode == (not report["ok"])
    return {
        area["name"]: [f"{f['level']}: {f['message']} -> {f['fix']}" for f in area["findings"]]
        for area in report["areas"]
    }


def test_a_missing_home_is_reported_and_not_made(site):
    done = site.archon("doctor", check=False)
    assert done.returncode == 1
    assert "Fix: archon init" in done.stdout
    assert not site.home.exists()


def test_a_sound_installation_passes_and_the_daemon_tells_of_wrong_signatures(site):
    del site.env["ARCHON_WEBHOOK_PORT"]
    site.archon("init", "--webhook-port", "0")
    define_hook(site, "push")
    daemon = site.serve(host=None)
    daemon.address("console")
    Sender(daemon, secret="wrong").post("push", {})
    found = findings(site)
    assert all(line.startswith("note") for lines in found.values() for line in lines), found
    assert "give the sender the same secret" in found["triggers"][0]


def test_each_broken_file_is_named_once(site):
    site.write(site.home / "triggers.toml", 'hots = "a"')
    site.write(site.home / "config.yaml", "maxConcurrentRuns: many")
    site.write(site.home / ".env", 'KEY="hunter2')
    triggers, settings, variables = findings(site)["syntax"]
    assert "did you mean 'host'" in triggers
    assert "maxConcurrentRuns" in settings
    assert ".env:1" in variables and "hunter2" not in variables


def test_secrets_that_are_missing_weak_or_only_in_the_shell(site):
    define_hook(site, "push")
    (site.home / ".env").unlink()
    (missing,) = findings(site)["triggers"]
    assert missing.endswith(f"HOOK_KEY is not set -> add it to {site.home}/.env")

    found = findings(site, env={"HOOK_KEY": "hunter2"})
    assert not found["triggers"]
    assert "HOOK_KEY is set only in this shell" in found["secrets"][1]
    assert "fewer than 16" in found["secrets"][2]
    assert "hunter2" not in str(found)


def test_the_fixes_for_file_modes_work(site):
    site.home = site.folder / "my home"
    site.env["ARCHON_HOME"] = str(site.home)
    key = site.write("key", "0123456789abcdef")
    site.archon("trigger", "set", "push", "--run", ":", "--credential-file", key)
    for path in (
        site.home,
        site.home / "triggers.toml",
        site.write(site.home / "users/a.env", ""),
        key,
    ):
        path.chmod(0o777)
    found = findings(site)["files"]
    assert [line.partition(":")[0] for line in found] == ["warning"] * 3 + ["error"]
    for line in found:
        subprocess.run(["sh", "-c", line.partition(" -> ")[2]], check=True)
    assert not findings(site)["files"]


def test_ports_that_are_taken(site):
    define_hook(site, "push")
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = str(other.getsockname()[1])
        (taken,) = findings(site, env={"ARCHON_WEBHOOK_PORT": port})["ports"]
        assert f"webhooks listener can't open 127.0.0.1:{port}" in taken
    both = findings(site, env={"ARCHON_WEBHOOK_PORT": port, "PORT": port})
    assert "have one port" in both["ports"][0]
    assert "allowRemote" in findings(site, env={"HOST": "0.0.0.0"})["ports"][0]


def test_providers_and_routes_that_cannot_work(site):
    site.archon("init", "--path", site.project)
    site.write(
        site.home / "config.yaml",
        """
        streaming: {}
        providers: {local: {command: [my-agent]}}
        attentionNotices:
          - {platform: pager, destination: a}
          - {platform: telegram, destination: 1}
        """,
    )
    found = findings(site)
    assert "'streaming' is not used" in found["configuration"][0]
    assert found["programs"][0].startswith("error: bash is not on the steps' PATH")
    assert any(line.startswith("warning") and "'my-agent'" in line for line in found["programs"])
    assert "No plugin is installed for 'pager'" in found["routes"][0]
    assert "telegram needs TELEGRAM_BOT_TOKEN" in found["routes"][1]


def test_a_journal_that_cannot_be_opened(site):
    site.archon("trigger", "set", "job", "--run", ":", "--every", "1h")
    (wrong,) = findings(site, env={"DATABASE_URL": "postgresql:///unused"})["journal"]
    assert "keeps its journal in SQLite" in wrong


def test_a_failing_trigger_and_its_cause(site):
    site.archon("trigger", "set", "job", "--run", "exit 7", "--every", "1h", "--enable")
    site.archon("trigger", "fire", "job")
    assert "code 7" in until(lambda: findings(site)["triggers"])[0]


def test_an_archon_beside_us_is_noticed_and_never_run(site):
    site.env["PATH"] = str(Path(ARCHON).parent)
    site.archon("init")
    assert not findings(site)["neighbours"]
    site.write("archon", "#!/bin/sh\n: > ran").chmod(0o755)
    site.write(site.home / "archon.db", "theirs")
    first, shared = findings(site, env={"PATH": f"{site.project}:{site.env['PATH']}"})["neighbours"]
    assert first.startswith(f"warning: `archon` on your PATH is {site.project}/archon")
    assert "Archon also uses this home" in shared
    assert not (site.project / "ran").exists()
