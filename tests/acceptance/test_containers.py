"""Runs in a container, and their write-back, through the real command and daemon."""

import json
import signal
import subprocess

import pytest

from archond.errors import Invalid
from tests.support.confined import Greeter
from tests.support.notices import configure
from tests.support.programs import need
from tests.support.repository import repository
from tests.support.site import ARCHON, until
from tests.support.write_back import ask_write_back

KILLED_AT_THE_SECOND_FILE = """
import os, sys
renamed = []
def watch(event, arguments):
    if event == "os.rename" and arguments[0] == ".archon-write-back":
        renamed.append(arguments[1])
        if len(renamed) == 2:
            os.kill(os.getpid(), 9)
sys.addaudithook(watch)
"""
ON_A_SMALL_DISK = """
mount -t tmpfs -o size=1m tmpfs "$PWD" && cd "$PWD" || exit
head -c 600k /dev/zero > a; echo old > notes
"$0" workflow run tidy && exit 1
echo $(ls -A . sorted) $(cat notes) $(wc -c < a)
mount -o remount,size=2m "$PWD" && "$0" workflow run tidy --resume
echo $(ls -A . sorted) $(cat notes) $(wc -c < sorted/a)
"""


@pytest.fixture(autouse=True)
def _bubblewrap():
    need("bwrap")


def files(site):
    found = (path for path in site.project.rglob("*") if ".archon" not in path.parts)
    return {str(p.relative_to(site.project)): p.read_text() for p in found if p.is_file()}


def question(site, run_id):
    return site.wait_for(run_id, "paused")["metadata"]["approval"]


def containers(site):
    return list(site.home.glob("workspaces/*/*/containers/*"))


def test_every_kind_of_step_is_inside_and_the_run_keeps_its_slot_until_it_is_answered(site):
    site.write(site.folder / ".ssh/id", "a key")
    configure(
        site,
        variables={"HOME_WIDE": "not for containers"},
        providers={"shell": {"command": ["bash"]}},
        agents={"confine": False, "writable": [str(site.project / "data")]},
    )
    site.write("data/old", "old\n")
    site.workflow("kid", "nodes: [{id: a, bash: echo kid >> data/log}]")
    site.workflow(
        "job",
        """
        container: {enabled: true}
        mutates_checkout: false
        nodes:
          - id: held
            always_run: true
            bash: |
              echo held >> data/log; rm -f data/old; touch "$ARTIFACTS_DIR/began"
              until [ -e "$ARTIFACTS_DIR/go" ]; do sleep 0.02; done
              echo "let go" >> data/log
          - {id: kid, workflow: kid}
          - id: agent
            depends_on: [held, kid]
            provider: shell
            prompt: echo agent >> data/log; cat data/log ~/.ssh/id; echo "[${HOME_WIDE-}]"
          - {id: last, depends_on: [agent], bash: 'ls data ~/.ssh; echo "[${HOME_WIDE-}]"'}
        """,
    )
    site.archon("trigger", "set", "job", "--workflow", "job", "--every", "1d", "--enable")
    daemon = site.serve(host=None)
    run_id = site.json("trigger", "fire", "job")["bindings"][0]["requestId"]
    (began,) = until(lambda: list(site.home.glob("workspaces/*/*/artifacts/runs/*/began")))
    daemon.kill()
    daemon = site.serve(host=None)
    until(lambda: daemon.events("run_started"))
    began.with_name("go").touch()

    asked = question(site, run_id)
    assert asked["message"].endswith("1 added, 1 deleted:\n- data/old\n+ data/log")
    assert files(site) == {"data/old": "old\n"}
    outputs = dict(site.sql("SELECT path, output FROM steps WHERE run_id = :id", id=run_id))
    assert outputs["last"].split() == ["data:", "log", "[]"]
    log = outputs["agent"].removesuffix("[]").strip() + "\n"
    assert log in ("held\nlet go\nkid\nagent\n", "kid\nheld\nlet go\nagent\n")
    assert "+agent\n" in site.archon("workflow", "changes", run_id).stdout
    assert site.sql("SELECT slot FROM runs WHERE id = :id", id=run_id) == [(0,)]

    site.archon("workflow", "approve", run_id)
    site.wait_for(run_id, "completed")
    assert files(site) == {"data/log": log}  # No node has run again since the question.
    assert site.sql("SELECT result FROM runs WHERE id = :id", id=run_id) == [(outputs["last"],)]
    assert containers(site) == []


def test_it_stops_at_a_file_that_changed_meanwhile_and_goes_on_after_a_crash(site):
    run_id = ask_write_back(site, meanwhile="mine\n")
    asked = question(site, run_id)
    assert "~ notes.txt (changed in the folder meanwhile)" in asked["message"]
    assert files(site) == {"notes.txt": "mine\n", "stale.tmp": "old\n"}

    crash = site.write(site.folder / "crash/sitecustomize.py", KILLED_AT_THE_SECOND_FILE)
    answer = "workflow", "respond", run_id, "overwrite"
    killed = site.archon(*answer, env={"PYTHONPATH": str(crash.parent)}, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert files(site)["notes.txt"] == "mine\n" and "june/summary.md" in files(site)
    site.archon("workflow", "wake")
    site.wait_for(run_id, "completed")
    assert files(site) == {"notes.txt": "one\n2\nthree\n", "june/summary.md": "<b>new</b>\n"}


def test_a_full_disk_stops_write_back_before_anything_is_deleted(site):
    inside = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*inside, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a tmpfs")
    site.write(
        site.home / "workflows/tidy.yaml",
        "name: tidy\ndescription: Tidy.\ncontainer: {enabled: true, write_back: auto}\n"
        "nodes: [{id: a, bash: mkdir sorted; mv a sorted; echo new > notes}]",
    )
    argv = [*inside, "sh", "-c", ON_A_SMALL_DISK, ARCHON]
    done = subprocess.run(argv, cwd=site.project, env=site.env, capture_output=True, text=True)
    assert "Can't write back 'sorted/a': No space left on device" in done.stderr
    assert done.stdout.splitlines() == [
        ".: a notes sorted sorted: old 614400",
        ".: notes sorted sorted: a new 614400",
    ]
    assert containers(site) == []


@pytest.mark.parametrize(
    "step", ["cp new tools/mcp.json", "rm tools/mcp.json", "rm -r tools; mkdir tools"]
)
def test_an_mcp_file_is_read_as_the_steps_left_it(site, step):
    configure(site, providers={"shell": {"command": ["bash"]}})
    for name, file in (("OLD", "tools/mcp.json"), ("NEW", "new")):
        site.write(file, json.dumps({"a": {"command": "true", "env": {"A": f"${name}"}}}))
    mcp = {"path": "tools/mcp.json", "optional": True}
    ask = {"id": "b", "depends_on": ["a"], "provider": "shell", "prompt": "echo asked", "mcp": mcp}
    nodes = json.dumps([{"id": "a", "bash": step}, ask])
    site.workflow("job", f"container: {{enabled: true, write_back: auto}}\nnodes: {nodes}")
    done = site.archon("workflow", "run", "job", check=False)
    assert "uses $NEW" in done.stderr if step.startswith("cp") else done.returncode == 0


def test_no_layer_outlasts_a_run_that_can_never_write_it_back(site):
    site.archon("init")
    rejected = site.archon("workflow", "reject", ask_write_back(site))
    assert "[write-back]: The changes were discarded." in rejected.stderr
    site.archon("workflow", "cancel", ask_write_back(site))
    assert containers(site) == []

    for name, node in (("halts", "cancel: enough"), ("fails", "bash: touch new; exit 1")):
        site.workflow(name, f"nodes: [{{id: a, {node}}}]")
        site.fails("workflow", "run", name, "--container")
    site.archon("prune")
    (failed,) = containers(site)  # It can be resumed.
    site.archon("workflow", "abandon", failed.name)
    assert containers(site) == []


def test_without_overlays_a_run_is_refused_until_there_are_some(shop, tmp_path, monkeypatch):
    real, program = need("bwrap"), tmp_path / "bin/bwrap"
    program.parent.mkdir()
    old = 'case "$*" in *--overlay*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1; esac'
    program.write_text(f'#!/bin/sh\n{old}\nexec {real} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    shop.workflow("container: {enabled: true}\nnodes: [{id: a, bash: touch new}]")
    with pytest.raises(Invalid, match=r"need overlays.*Unknown option.*use bubblewrap 0\.11"):
        shop.prepare()
    program.write_text(f'#!/bin/sh\nexec {real} "$@"\n')
    assert shop.prepare()[0].container


async def run_in_container(shop, script, policy="enabled: true"):
    nodes = [{"id": "a", "bash": script}]
    return await shop.run(f"container: {{{policy}}}\nnodes: {json.dumps(nodes)}")


async def test_what_is_asked_and_what_each_answer_does(shop):
    unchanged = await run_in_container(shop, "touch .archon/workflows/main.yaml")
    assert unchanged.output("[write-back]") == "Nothing was changed."

    rejected = await (await run_in_container(shop, "echo x > new")).answer("reject")
    assert rejected.status == "completed" and not (shop.project / "new").exists()

    automatic = "enabled: true, write_back: auto"
    assert (await run_in_container(shop, "echo x > new", automatic)).status == "completed"
    assert shop.lines("new") == ["x"]

    obeyed = await run_in_container(shop, "echo y | tee new .archon/more", automatic)
    assert "that later runs obey" in obeyed.pause.message
    shop.write("new", "mine")
    await obeyed.answer("approve")
    assert [each.id for each in obeyed.pause.options] == ["approve", "overwrite", "reject"]
    await obeyed.answer("approve")
    assert shop.lines("new") + shop.lines(".archon/more") == ["mine", "y"]


async def test_a_container_s_network_is_the_agents_or_none(shop):
    with Greeter() as server:
        host = server.url.removeprefix("http://").rstrip("/")
        for network, status in (("bridge", "completed"), ("none", "failed")):
            settings = {"agents": {"network": [host]}, "container": {"network": network}}
            shop.home.settings.write_text(json.dumps(settings))
            run = await run_in_container(shop, f"exec 3<>/dev/tcp/{host.replace(':', '/')}")
            assert run.status == status


async def test_a_failed_run_writes_nothing_and_a_lost_container_is_an_error(shop):
    run = await run_in_container(shop, "test -e first || { touch first; exit 1; }")
    assert run.status == "failed" and not (shop.project / "first").exists()
    assert (await run.go()).status == "paused"
    (layer,) = shop.home.workspaces.glob("*/*/containers/*/changes")
    layer.rename(layer.with_name("lost"))
    assert "container is gone" in (await run.answer("approve")).ending.error


def test_who_decides_and_what_is_refused(shop):
    def container(policy="", **settings):
        shop.home.settings.write_text(json.dumps({"container": settings}))
        shop.workflow(f"container: {{{policy}}}\nnodes: [{{id: a, bash: a}}]")
        return shop.prepare()[0].container

    assert container() is container("enabled: false", enabled=True) is None
    assert container(image="any") is None
    assert container(enabled=True, network="bridge").has_network
    assert not container("enabled: true", enabled=False, network="none").has_network
    for key in ("image", "memoryMb", "pidsLimit"):
        with pytest.raises(Invalid, match=f"container.{key} can't be honoured"):
            container("enabled: true", **{key: "any" if key == "image" else 512})

    container("enabled: true")
    shop.workflow([{"id": "a", "workflow": "main"}], "outer")
    with pytest.raises(Invalid, match="'main' needs a container, and 'outer' has none"):
        shop.prepare("outer")

    repository(shop.project)
    assert container(enabled=True) is None
    with pytest.raises(Invalid, match="is a git repository"):
        container("enabled: true")
