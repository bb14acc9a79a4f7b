import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import need
from tests.support.site import ARCHON, until
from tests.support.triggers import define, ran, status, until_status

NOBODY = 65534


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


def test_cp_rsync_and_a_move_each_give_one_run_with_the_whole_file(site):
    content = "x" * 400_000
    source = site.write("source", content)
    (site.project / "in").mkdir()
    site.serve()
    keys = ("--path", "in", "--each", "--debounce", "200ms")
    define(site, "in", *keys, run='wc -c "$INPUTS_PATH" >> ran')
    rsync = [need("rsync"), "--archive", "--bwlimit=200", source]
    copies = [
        [*rsync, "in/synced"],
        [*rsync, "--inplace", "in/in-place"],
        ["cp", "-p", source, "in"],
    ]
    for copy in [subprocess.Popen(each, cwd=site.project) for each in copies]:
        assert copy.wait() == 0
    source.rename(site.project / "in/moved")
    names = ("in-place", "moved", "source", "synced")
    assert sorted(ran(site, 4)) == [f"{len(content)} {site.project}/in/{name}" for name in names]
    assert status(site, "in")["fired"] == 4


def test_each_refuses_what_would_drop_a_file(site):
    keys = ("trigger", "set", "in", "--path", ".", "--each", "--run", "true")
    assert "would drop files" in site.fails(*keys, "--overlap", "latest")
    assert "has no '/paths'" in site.fails(*keys, "--map", "files=/paths")
    site.archon(*keys, "--overlap", "latest", "--per", "path")


def test_each_is_fired_by_hand_only_with_a_file(site):
    (site.project / "in").mkdir()
    define(site, "inbox", "--path", "in", "--each", run='echo "$INPUTS_PATH" >> ran')
    assert "none was given" in site.fails("trigger", "fire", "inbox")
    site.archon("trigger", "fire", "inbox", "--inputs", site.write("inputs", '{"path": "in/a"}'))
    assert ran(site, 1) == ["in/a"]


def test_a_path_that_is_too_long_for_an_index_is_remembered(any_site):
    site, chance = any_site, random.Random(1)
    deep = "/".join(chance.randbytes(120).hex() for _ in range(14))
    path = site.write(f"in/{deep}/file", "")
    watch(site)
    path.write_text("changed")
    site.serve(host=None)
    assert changes(site, 1) == [{"modified": ["file"]}]


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs two accounts")
def test_another_accounts_writer_is_waited_for_and_its_closed_folder_is_named(site, monkeypatch):
    """The daemon has no capabilities, so it gets no lease and can't look into the writers."""
    inbox = site.write("in/private/old", "").parents[1]
    inbox.chmod(0o777)
    define(site, "in", "--path", "in", "--debounce", "100ms", "--map", "n=")
    plain = site.write("plain", f'#!/bin/sh\nexec setpriv --bounding-set=-all {ARCHON} "$@"\n')
    plain.chmod(0o755)

    def writer(name):
        command = ["sh", "-c", f"exec >{name}; echo half; read go; echo rest"]
        process = subprocess.Popen(command, cwd=inbox, user=NOBODY, stdin=subprocess.PIPE)
        until(lambda: (inbox / name).exists() and (inbox / name).stat().st_size)
        return process

    def until_note(text):
        until(lambda: text in (status(site, "in")["note"] or ""), what=text)

    writer("early").communicate()
    os.chown(inbox / "private", NOBODY, NOBODY)
    (inbox / "private").chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setattr("tests.support.site.ARCHON", str(plain))
        site.serve(host=None)
    error = until_status(site, "in", "failing")["lastError"]
    assert error.endswith("private/' can't be read: Permission denied")

    stalled = writer("stalled")
    until_note("stalled' to be closed by its writer")
    assert changes(site, 1) == [{"added": ["early"]}]
    stalled.communicate()
    (inbox / "private").chmod(0o755)
    until_status(site, "in", "active")
    assert changes(site, 2) == [{"added": ["early"]}, {"added": ["stalled"]}]
