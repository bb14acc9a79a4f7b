"""A journal that hangs or is damaged freezes nothing, and each status says so."""

import fcntl
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.postgres import Server
from tests.support.programs import need
from tests.support.site import until

UNAVAILABLE = (503, {"status": "unavailable"})


def get(daemon, path, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    answer = daemon.http.get(daemon.address("console") + path, headers=headers)
    return answer.status_code, answer.json()


@contextmanager
def frozen(server):
    parent = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))
    parent.suspend()
    children = parent.children()
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, parent):
            with suppress(psutil.NoSuchProcess):
                process.resume()


@contextmanager
def syncs_hang(pid):
    calls = "fsync,fdatasync"
    options = ["-e", f"trace={calls}", "-e", f"inject={calls}:delay_enter=100s", "-o", os.devnull]
    with subprocess.Popen(
        [need("strace"), "-f", "-p", str(pid), *options], stderr=subprocess.PIPE, text=True
    ) as strace:
        try:
            if "attached" not in strace.stderr.readline():
                pytest.skip("needs the right to trace a process")
            yield
        finally:
            strace.kill()


def test_a_frozen_postgresql_freezes_nothing(site, held):
    with closing(Server()) as server:
        site.env["DATABASE_URL"] = server.new_database()
        runs = held(site)
        site.source(site.binding("held"))
        token = site.json("token", "create", "reader")["secret"]
        daemon = site.serve()
        assert daemon.deliver(delivery_id="first").status_code == 200
        (first,) = site.wait_for_runs(1, "running")
        until(lambda: runs.has_started(first))

        with frozen(server):
            with ThreadPoolExecutor(8) as senders:
                refused = senders.map(lambda n: daemon.deliver(delivery_id=str(n)), range(8))
                assert {answer.status_code for answer in refused} == {503}
            runs.release()
            assert get(daemon, "/health") == get(daemon, "/api/health", token) == UNAVAILABLE
            status, said = get(daemon, "/api/triggers", "archon_guessed")
            assert status == 503 and "PostgreSQL" not in str(said)
            assert "does not answer" in site.json("status", check=False)["journalTrouble"]
            assert "does not answer" in site.archon("doctor", check=False).stdout

        until(lambda: get(daemon, "/health") == (200, {"status": "ok"}))
        assert site.sql("SELECT delivery_id FROM deliveries") == [("first",)]
        assert daemon.deliver(delivery_id="0").status_code == 200
        assert site.wait_for_runs(2)[0] == first
        assert site.sql("SELECT count(*) FROM runs") == [(2,)]

        with frozen(server):
            until(lambda: get(daemon, "/health") == UNAVAILABLE)
            assert daemon.stop() == 0
        assert not [event for event in daemon.events() if "trace" in event]


def test_a_sync_that_hangs_freezes_nothing(quick):
    site = quick
    site.source(site.binding("quick"))
    token = site.json("token", "create", "reader")["secret"]
    daemon = site.serve()
    assert daemon.deliver().status_code == 200
    site.wait_for_runs(1)
    assert get(daemon, "/api/health", token)[0] == 200

    with syncs_hang(daemon.process.pid):
        assert daemon.deliver(delivery_id="caught").status_code == 503
        assert get(daemon, "/health") == UNAVAILABLE
        assert "does not answer" in get(daemon, "/api/health", token)[1]["error"]
        assert site.json("status", check=False)["runs"] == {"completed": 1}

    until(lambda: daemon.deliver(delivery_id="caught").status_code == 200)
    site.wait_for_runs(2)
    assert len((site.project / "ran").read_text().split()) == 2
    assert site.sql("SELECT count(*) FROM requests") == [(2,)]

    until(lambda: get(daemon, "/health")[0] == 200)
    with syncs_hang(daemon.process.pid):
        until(lambda: get(daemon, "/health") == UNAVAILABLE)
        daemon.process.send_signal(signal.SIGTERM)
        # The kernel keeps the remains of a traced process until its tracer lets go.
        state = Path(f"/proc/{daemon.process.pid}/stat")
        until(lambda: state.read_text().split()[2] in "Zt" and daemon.events("daemon_stopped"))
    assert daemon.process.wait(60) == 0


def test_a_read_waits_for_a_lock_without_holding_up_others(site):
    token = site.json("token", "create", "reader")["secret"]
    daemon = site.serve()
    with ThreadPoolExecutor() as asker:
        # As a process that is rebuilding the log's index: it has the locks, and no header yet.
        with (site.home / "archond.db-shm").open("r+b", buffering=0) as index:
            fcntl.lockf(index, fcntl.LOCK_EX, 3, 120)
            index.write(bytes(96))
            reading = asker.submit(get, daemon, "/api/triggers", token)
            for _ in range(5):
                assert get(daemon, "/manifest.json")[0] == 200
            assert not reading.done()
        assert reading.result()[0] == 200


def test_doctor_finds_a_zeroed_page_and_the_daemon_remembers(site):
    site.source(site.binding("never-started"))
    ((page, size),) = site.sql(
        "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'deliveries'"
    )
    with (site.home / "archond.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    assert "is corrupt" in site.archon("doctor", check=False).stdout

    daemon = site.serve(host=None)
    done = site.archon("doctor", check=False)
    assert done.returncode == 1 and "is corrupt" in done.stdout
    assert get(daemon, "/health") == UNAVAILABLE
    assert daemon.deliver().status_code == 503
    assert "is corrupt" in site.json("status", check=False)["journalTrouble"]
