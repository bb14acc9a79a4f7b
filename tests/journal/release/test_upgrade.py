"""A home and a backup of the last release open whole, and all their unfinished work goes on."""

import fcntl
import json
import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from archond.journal import schema, store
from archond.journal.sqlite import SQLite
from tests.journal import release
from tests.journal.release.record import drop_file
from tests.support.notices import Pigeon
from tests.support.repository import git
from tests.support.site import SECRET, until
from tests.support.triggers import Sender, ran

VERSION = "SELECT max(number) FROM migrations"
SCHEMA = "SELECT name, sql FROM sqlite_master ORDER BY name"
POSTGRES_SCHEMA = (
    "SELECT table_name, column_name, data_type, is_nullable, column_default, collation_name"
    " FROM information_schema.columns WHERE table_schema = 'archond' ORDER BY 1, 2",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'archond' ORDER BY 1",
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint"
    " WHERE connamespace = to_regnamespace('archond') ORDER BY 1, 2",
)
RESULTS = {
    "gate": "none yes",
    "event": "parcel-7",
    "rounds": "x xx",
    "fan-out": '["left yes","right yes"]',
    "parent": "child yes",
    "timer": "satisfied",
    "stopped": "once",
    "breaks": "early late",
    "deploy": "deployed yes",
    "behind-checkout": "deployed yes",
}
RESULTS_FROM_FILES = {"reads": "kept 7 20000", "worktree": "?? notes.txt\nedited"}
"""These need what a backup leaves out."""


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.param == "postgresql" and request.getfixturevalue("postgres").new_database()


@pytest.fixture
def site(url):
    with release.stored_site(url) as site:
        yield site


on_sqlite = pytest.mark.parametrize("url", [None], ids=["sqlite"])
on_postgres = pytest.mark.parametrize("url", ["postgresql"], indirect=True)


@on_sqlite
def test_the_baseline_is_the_schema_of_the_release(site):
    with closing(SQLite(site.folder / "new.db")) as new:
        store.commit(new, lambda tx: schema.apply_missing(tx, release.SCHEMA_VERSION))
        assert site.sql(SCHEMA) == new.execute(SCHEMA).fetchall()
    site.archon("trigger", "list")
    assert site.sql(VERSION) == [(schema.VERSION,)]
    assert site.sql("PRAGMA foreign_key_check") == []


@on_postgres
def test_the_upgraded_schema_is_that_of_a_new_journal(site, postgres):
    def schema_after_a_command():
        site.archon("trigger", "list")
        return [site.sql(query) for query in POSTGRES_SCHEMA]

    upgraded = schema_after_a_command()
    shutil.rmtree(site.home)
    site.env["DATABASE_URL"] = postgres.new_database()
    assert upgraded == schema_after_a_command() and all(upgraded)


def test_a_home_goes_on(site):
    assert_all_is_shown(site)
    assert "20000" in site.archon("workflow", "logs", site.facts["ids"]["produces"]).stdout
    assert_work_goes_on(site, RESULTS | RESULTS_FROM_FILES)


@on_sqlite
def test_a_home_goes_on_after_a_move(site):
    move_home(site)
    assert_work_goes_on(site, RESULTS | RESULTS_FROM_FILES)
    assert str(site.home) in git(site.folder / "repository", "worktree", "list")
    assert not (site.folder / "home").exists()


@on_sqlite
def test_a_backup_goes_on_elsewhere(site):
    shutil.rmtree(move_home(site))
    site.archon("restore", site.folder / "backup.zip")
    assert_work_goes_on(site, RESULTS)
    assert not (site.folder / "home").exists()


@on_sqlite
def test_a_copy_is_known_as_one_before_its_original_is_upgraded(site):
    shutil.copytree(site.home, site.folder / "copy")
    assert "is a copy of" in site.fails("serve", env={"ARCHON_HOME": str(site.folder / "copy")})


def move_home(site):
    site.home = site.home.rename(site.folder / "moved")
    site.env["ARCHON_HOME"] = str(site.home)
    return site.home


def test_a_backup_goes_on(site, url, request):
    shutil.rmtree(site.home)
    if url:
        site.env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    assert "has no artifacts" in site.archon("restore", site.folder / "backup.zip").stdout
    assert_all_is_shown(site)
    assert_work_goes_on(site, RESULTS)
    assert "its log is missing" in site.archon("logs", site.facts["ids"]["produces"]).stderr


@on_postgres
def test_a_backup_is_restored_beside_the_journal_that_the_release_left(site):
    shutil.rmtree(site.home)
    assert site.json("restore", site.folder / "backup.zip")["journal"] == "kept"
    assert_all_is_shown(site)


def test_a_backup_before_the_upgrade_is_a_way_back(site):
    with zipfile.ZipFile(site.json("backup", site.folder)["path"]) as backup:
        copied = backup.extract("archond.db", site.folder)
    with closing(SQLite(Path(copied))) as copy:
        assert copy.execute(VERSION).fetchall() == site.sql(VERSION) == [(release.SCHEMA_VERSION,)]


def test_the_upgrade_waits_for_a_run_that_the_release_still_executes(site):
    """As a detached one, which would fail when it records its end in tables that have changed."""
    run_id = site.facts["ids"]["killed"]
    ((owner,),) = site.sql("SELECT owner FROM runs WHERE id = :id", id=run_id)
    with (site.home / "run/owners" / owner).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (site.home / "run/daemon.lock").unlink()
        for command in (("serve", "--check"), ("serve",), ("trigger", "list")):
            assert f"still executes the run {run_id}" in site.fails(*command)
        assert site.sql(VERSION) == [(release.SCHEMA_VERSION,)]
    site.archon("trigger", "list")


def assert_all_is_shown(site):
    for command, printed in site.facts["printed"]:
        assert_includes(site.json(*command), printed, " ".join(command))
    assert "breaks" in json.dumps(site.json("notice", "status")["alerts"])


def assert_includes(new, old, where):
    """Objects may have gained keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where} has lost {key}"
            assert_includes(new[key], value, f"{where}/{key}")
    elif isinstance(old, list):
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_includes(*pair, f"{where}/{index}")
    else:
        assert new == old, where


def assert_work_goes_on(site, results):
    ids = site.facts["ids"]
    schedules = "SELECT source, due_at FROM triggers WHERE binding <> 'note' ORDER BY source"
    due = site.sql(schedules)
    pigeon = Pigeon(site.folder)
    site.archon("plugin", "add", pigeon.executable)
    variables = {"HOOK_KEY": SECRET} | pigeon.variables
    site.write(site.home / ".env", "".join(f"{k}={v}\n" for k, v in variables.items()))
    (site.folder / "mended").touch()

    daemon = site.serve()
    until(lambda: ids["gate"] in pigeon.log.read_text(), what="the owed notice")
    bearer = {"Authorization": f"Bearer {site.facts['token']}"}
    with httpx.Client(base_url=daemon.address("console"), headers=bearer, trust_env=False) as api:
        assert api.get(f"/api/workflows/runs/{ids['gate']}", timeout=60).status_code == 200
    assert_only_news_fires(site, daemon)
    assert site.sql(schedules) == due

    fired = site.json("trigger", "fire", "deploy")["bindings"][0]["disposition"]
    assert fired["status"] == "coalesced" and ids["behind-checkout"] in json.dumps(fired)
    assert "owner_lost" in site.wait_for(ids["killed"], "failed")["metadata"]["error"]
    site.wait_for(ids["behind-slot"], "completed")
    site.archon("workflow", "resume", ids["killed"])
    assert ids["breaks"] in site.archon("trigger", "retry", "breaks").stdout
    parcel = '{"parcel": "parcel-7"}'
    site.archon("workflow", "signal", ids["event"], "--event", "shipped", "--data", parcel)

    def results_so_far():
        spared = {ids[name] for name in RESULTS_FROM_FILES.keys() - results.keys()}
        for (asking,) in site.sql("SELECT id FROM runs WHERE question IS NOT NULL"):
            if asking not in spared:
                site.archon("workflow", "approve", asking, "--comment", "yes")
        ended = dict(site.sql("SELECT id, coalesce(error, result) FROM runs WHERE slot IS NULL"))
        found = {name: ended.get(ids[name]) for name in results}
        return all(found.values()) and found

    assert until(results_so_far) == results
    began_before = site.sql("SELECT worked_seconds FROM runs WHERE id = :id", id=ids["gate"])
    assert began_before == [(None,)], "its last stretch alone would pass for all its work"
    assert (site.project / "first-of-breaks").read_text() == "once\n"
    assert (site.folder / "slow").read_text() == "started\n" * 3


def assert_only_news_fires(site, daemon):
    """Whatever a trigger repeated would come before the news that each is given here."""
    old = ran(site)
    sender = Sender(daemon)
    assert sender.post("hook", {"word": "old-delivery"}, "known").json()["status"] == "duplicate"
    assert sender.post("hook", {"word": "new-delivery"}).status_code == 202
    site.write(site.folder / "next.json", '[{"id": "old-item"}, {"id": "new-item"}]').replace(
        site.folder / "items.json"
    )
    drop_file(site, "new-file")
    assert len(old) == 3
    assert sorted(ran(site, 6)[3:]) == [
        f'["{site.folder}/inbox/new-file"]',
        "new-delivery",
        "new-item",
    ]
