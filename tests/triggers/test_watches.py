import json
import os
import shutil
import sys
from pathlib import Path

from tests.support.triggers import define, ran, until_status


def watch(site):
    (site.project / "in").mkdir(exist_ok=True)
    return define(site, "in", "--path", "in", "--debounce", "100ms", "--map", "n=")


def changes(site, count):
    """Each firing, as the kinds of change with their files' names."""
    kinds = ("added", "modified", "removed")
    return [
        {kind: [Path(path).name for path in event[kind]] for kind in kinds if event[kind]}
        for event in map(json.loads, ran(site, count))
    ]


def test_a_trigger_enabled_without_a_daemon_knows_its_files_from_then(any_site):
    site = any_site
    odd = os.fsdecode(b"in/caf\xe9 100%") if sys.platform == "linux" else "in/100%"
    site.write(odd, "")
    watch(site)
    site.write("in/new", "")
    site.serve(host=None)
    assert changes(site, 1) == [{"added": ["new"]}]


def test_a_folder_that_comes_back_is_watched_again(site):
    site.write("in/kept", "")
    site.serve()
    watch(site)
    away = (site.project / "in").rename(site.project / "away")
    assert "does not exist" in until_status(site, "in", "unavailable")["missing"][0]
    site.write("away/new", "")
    shutil.move(away, site.project / "in")
    assert changes(site, 1) == [{"added": ["new"]}]
    until_status(site, "in", "active")
