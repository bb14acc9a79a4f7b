"""A watched inbox on real mounts. The size is that of its one slow file, in MiB.

Each proof runs in a mount namespace of its own. A disk there is a folder that is bound to its mount
point, so it keeps its files while it is away, and the kernel sends no event when it goes.
"""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.manual import PROJECT
from tests.support.programs import need
from tests.support.site import Site, until
from tests.support.triggers import define, ran, status, until_status

SMALL_FILES = 200


def in_namespace(proof, folder, *arguments):
    inside = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*inside, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount")
    module = [sys.executable, "-m", "tests.chaos.test_inbox", folder, proof.__name__]
    subprocess.run([*inside, *module, *map(str, arguments)], cwd=PROJECT, check=True)


class Disk:
    def __init__(self, site, point):
        self.files = site.folder / f"disk-{Path(point).name}"
        self.files.mkdir()
        self.point = site.project / point
        self.mount()

    def mount(self):
        self.point.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "--bind", self.files, self.point], check=True)

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.point], check=True)


def test_each_file_is_taken_once_and_whole_across_a_restart_and_an_unmount(tmp_path, size):
    in_namespace(take_each_file, tmp_path, size(8))


def take_each_file(site, mebibytes):
    disk = Disk(site, "inbox")
    daemon = site.serve(host=None)
    keys = ("--path", "inbox", "--each", "--debounce", "300ms", "--retry-delay", "1s")
    define(site, "inbox", *keys, run='sha256sum "$INPUTS_PATH" >> ran')

    block, whole = os.urandom(2**19), hashlib.sha256()
    copy = subprocess.Popen(["cp", "/dev/stdin", disk.point / "big"], stdin=subprocess.PIPE)

    def feed(halves):
        for _ in range(halves):
            copy.stdin.write(block)
            whole.update(block)
        copy.stdin.flush()

    wanted = []
    for number in range(SMALL_FILES):
        path = site.write(disk.point / f"file {number}", f"{number}\n")
        wanted.append(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path}")
    feed(int(mebibytes))
    ran(site, 20)
    daemon.kill()
    daemon = site.serve(host=None)
    until(lambda: "big' to be closed" in (status(site, "inbox")["note"] or ""))

    # A step that is at work when its disk is pulled can't be helped, so let that one end.
    site.archon("pause")
    until(lambda: not site.sql("SELECT 1 FROM runs WHERE status = 'running'"))
    site.write(disk.point / "queued", "")
    until(lambda: status(site, "inbox")["fired"] == SMALL_FILES + 1)
    disk.unmount()
    site.archon("unpause")
    until(lambda: site.sql("SELECT 1 FROM runs WHERE error LIKE '%not mounted%'"))
    assert "is not mounted" in until_status(site, "inbox", "unavailable")["missing"][0]
    disk.mount()
    ran(site, SMALL_FILES + 1)

    feed(int(mebibytes))
    copy.communicate()
    wanted += [f"{hashlib.sha256().hexdigest()}  {disk.point}/queued"]
    wanted += [f"{whole.hexdigest()}  {disk.point}/big"]
    site.wait_for_runs(len(wanted))
    assert until_status(site, "inbox", "active")["fired"] == len(wanted)
    assert sorted(ran(site)) == sorted(wanted)
    assert daemon.stop() == 0


def test_a_run_whose_disk_is_pulled_goes_on_only_once_it_is_back(tmp_path):
    in_namespace(pull_under_a_run, tmp_path)


def pull_under_a_run(site):
    """Each retry is an hour away, so only a command or the disk's return can bring it on."""
    disk = Disk(site, "inbox")
    site.serve(host=None)
    keys = ("--path", "inbox", "--each", "--debounce", "100ms", "--retry-delay", "1h")
    held = "echo >> tries; until [ -e go ]; do sleep 0.05; done"
    keys += ("--finally", "echo $ARCHON_STATUS >> ended")
    define(site, "inbox", *keys, run=f'{held}; cat "$INPUTS_PATH" >> ran')
    for name in ("a", "b", "c"):
        site.write(disk.point / name, f"{name}\n")
    until(lambda: status(site, "inbox")["fired"] == 3 and (site.project / "tries").exists())
    disk.unmount()
    site.write("go", "")

    (cut_off,) = site.wait_for_runs(1, "failed")
    error = site.json("workflow", "get", cut_off)["metadata"]["error"]
    assert error.endswith(f"No such file or directory\nThe disk at {disk.point} is not mounted")
    until(lambda: site.wait_for_runs(1, "paused") and (site.project / "ended").exists())
    assert site.json("trigger", "retry", "inbox", cut_off)["retries"][0]["action"] == "resumed"
    assert cut_off in site.wait_for_runs(2, "paused")
    until_status(site, "inbox", "unavailable")

    disk.mount()
    site.wait_for_runs(3)
    assert sorted(ran(site)) == ["a", "b", "c"]
    assert (site.project / "tries").read_text() == "\n" * 4
    until_status(site, "inbox", "active")


def test_a_file_is_taken_however_long_its_disk_was_away(tmp_path):
    in_namespace(outlast_the_retries, tmp_path)


def outlast_the_retries(site):
    disk = Disk(site, "inbox")
    site.serve(host=None)
    keys = ("--path", "inbox", "--each", "--debounce", "100ms", "--retry-delay", "100ms")
    define(site, "inbox", *keys, run='cat "$INPUTS_PATH" >> ran')
    site.archon("pause")
    site.write(disk.point / "a", "a\n")
    until(lambda: status(site, "inbox")["fired"])
    disk.unmount()
    site.archon("unpause")
    site.wait_for_runs(1, "failed")
    until_status(site, "inbox", "unavailable")
    disk.mount()
    assert ran(site, 1) == ["a"]
    until_status(site, "inbox", "active")


def test_a_disk_that_is_away_is_told_from_files_that_are_gone(tmp_path):
    in_namespace(lose_disks, tmp_path)


def lose_disks(site):
    disk = Disk(site, "mnt/disk")
    site.write(disk.files / "in/old", "")
    paths = {"above": "mnt/disk/in", "at": "mnt/disk", "polled": "mnt/disk", "below": "mnt"}
    for name, path in paths.items():
        polling = ("--poll-every", "100ms") if name == "polled" else ()
        keys = ("--path", path, "--debounce", "100ms", "--map", "n=", *polling)
        define(site, name, *keys, run=f'echo "{name} $INPUTS_N" >> ran')

    def until_all(wanted):
        views = lambda: site.json("trigger", "status")["triggers"]  # noqa: E731
        until(lambda: {each["status"] for each in views()} == {wanted}, what=wanted)

    def fired(count):
        """Since the last call: each trigger's kind of change, and the file's name."""
        events = [line.split(" ", 1) for line in ran(site, count)]
        (site.project / "ran").unlink()
        kinds = ("added", "modified", "removed")
        changes = (
            (name, kind, json.loads(event)[kind]) for name, event in events for kind in kinds
        )
        return sorted((name, kind, Path(each).name) for name, kind, all in changes for each in all)

    daemon = site.serve(host=None)
    for name, restarts in (("first", False), ("second", True)):
        if restarts:
            daemon.kill()
        disk.unmount()
        if restarts:
            daemon = site.serve(host=None)
        until_all("unavailable")
        site.write(disk.files / "in" / name, "")
        site.write(f"mnt/beside the {name}", "")
        assert fired(1) == [("below", "added", f"beside the {name}")]
        disk.mount()
        assert fired(len(paths)) == [(each, "added", name) for each in sorted(paths)]
        until_all("active")
    (disk.point / "in/old").unlink()
    assert fired(len(paths)) == [(each, "removed", "old") for each in sorted(paths)]
    assert daemon.stop() == 0


if __name__ == "__main__":
    folder, proof, *arguments = sys.argv[1:]
    with closing(Site(Path(folder))) as site:
        globals()[proof](site, *arguments)
