import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from archond.triggers.watch import Watch
from tests.support.site import until
from tests.support.triggers import define, ran, receipts, status, until_status

FEW_WATCHES = """
import errno, os
from inotify_simple import INotify
real, count = INotify.add_watch, set()
def add_watch(self, path, mask):
    count.add(path)
    if len(count) > int(os.environ["MAX_WATCHES"]):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return real(self, path, mask)
INotify.add_watch = add_watch
"""


def watch(site, *options, debounce="100ms"):
    (site.project / "in").mkdir(exist_ok=True)
    return define(site, "in", "--path", "in", "--debounce", debounce, "--map", "n=", *options)


def changes(site, count):
    """Each firing, as the kinds of change with their files' names."""
    kinds = ("added", "modified", "removed")
    return [
        {kind: [Path(path).name for path in event[kind]] for kind in kinds if event[kind]}
        for event in map(json.loads, ran(site, count))
    ]


@pytest.mark.parametrize("mode", [[], ["--setting", "poll_every=100ms"]], ids=["events", "polling"])
def test_a_file_fires_once_when_it_is_complete_and_downtime_hides_nothing(site, mode):
    site.write("in/old.csv", "")
    daemon = site.serve(host=None)
    watch(site, *mode, "--setting", "max_wait=1h", debounce="2s")
    appending = "for n in $(seq 15); do echo $n >> in/a.csv; sleep 0.2; done"
    subprocess.run(["sh", "-c", appending], cwd=site.project, check=True)
    assert changes(site, 1) == [{"added": ["a.csv"]}]
    site.wait_for_runs(1)
    daemon.kill()

    site.write("in/b.csv", "")
    (site.project / "in/old.csv").unlink()
    site.serve(host=None)
    assert changes(site, 2)[1:] == [{"added": ["b.csv"], "removed": ["old.csv"]}]
    assert len(receipts(site)) == 2


def test_a_trigger_enabled_without_a_daemon_knows_its_files_from_then(any_site):
    site = any_site
    odd = os.fsdecode(b"in/caf\xe9 100%") if sys.platform == "linux" else "in/100%"
    site.write(odd, "")
    watch(site)
    site.write("in/new", "")
    site.serve(host=None)
    assert changes(site, 1) == [{"added": ["new"]}]


def test_paths_reach_the_run_only_when_mapped(site):
    site.serve()
    site.write("in/a", "")
    define(site, "in", "--path", "in/a", "--debounce", "100ms", run="env | grep -c ^INPUTS_ >> ran")
    site.write("in/a", "changed")
    assert ran(site, 1) == ["0"]


def test_a_burst_that_never_rests_fires_all_the_same():
    def fires_at(**keys):
        return Watch(name="w", binding="b", path="/", **keys).fires_at(0, 1000)

    assert [fires_at(), fires_at(debounce="30s"), fires_at(debounce="5m")] == [20, 60, 300]
    assert fires_at(max_wait="1h") == 1002


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is inotify's")
@pytest.mark.parametrize(("limit", "polls"), [(10, True), (21, False)])
def test_polling_takes_over_at_the_watch_limit(site, limit, polls):
    site.write(site.folder / "stub/sitecustomize.py", FEW_WATCHES)
    for number in range(20):
        site.write(f"in/{number}/file", "")
        site.write(f"in/node_modules/{number}/file", "")
    site.serve(env={"PYTHONPATH": str(site.folder / "stub"), "MAX_WATCHES": str(limit)})
    watch(site, "--ignore", "node_modules")
    site.write("in/19/file", "changed")
    assert changes(site, 1) == [{"modified": ["file"]}]
    view = status(site, "in")
    assert view["status"] == "active"
    assert ("fs.inotify.max_user_watches" in (view["note"] or "")) == polls


def test_a_folder_that_comes_back_is_watched_again(site):
    site.write("in/kept", "")
    site.serve()
    watch(site)
    away = (site.project / "in").rename(site.project / "away")
    assert "does not exist" in until_status(site, "in", "unavailable")["missing"][0]
    until(lambda: status(site, "in")["failures"])
    site.write("away/new", "")
    shutil.move(away, site.project / "in")
    assert changes(site, 1) == [{"added": ["new"]}]
    until_status(site, "in", "active")
