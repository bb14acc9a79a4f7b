"""Fill the home's file system under load, and free it again. The size is how many times."""

import errno
import random
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.chaos import load
from tests.support.manual import PROJECT
from tests.support.programs import need
from tests.support.site import Site, until

BACKLOG = 20


def test_full_disk(tmp_path, size, chance):
    """The proof runs in a mount namespace of its own, which takes its small tmpfs with it."""
    (tmp_path / "home").mkdir()
    mount = 'mount -t tmpfs -o size=256m tmpfs "$0/home" && exec "$@"'
    inside = [need("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*inside, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a tmpfs")
    proof = [sys.executable, "-m", "tests.chaos.test_full_disk", tmp_path]
    arguments = [str(size(1)), str(chance.random())]
    subprocess.run([*inside, *proof, *arguments], cwd=PROJECT, check=True)


def prove(site, rounds, chance):
    witness = load.Witness(site.folder / "witness")
    witness.workflow(site)
    load.add_sources(site, {"plain": witness.binding(site, "pair", 2)})
    daemon = site.serve()
    health = f"{daemon.address('console')}/health"
    with closing(load.Sender(chance, ["plain"])) as sender:
        sender.addresses = [daemon.address("webhooks")]

        def refusals():
            sender.offer(BACKLOG - sender.unsent)
            return sender.answers[503]

        for _ in range(rounds):
            before = refusals()
            time.sleep(chance.uniform(0.1, 0.5))
            _fill(site.home / "ballast")
            until(lambda: refusals() > before + 10, within=300, what="503s")  # noqa: B023
            status = site.json("status", check=False)
            assert status["pid"] == daemon.process.pid and "full" in status["journalTrouble"]
            assert daemon.http.get(health).status_code == 503
            (site.home / "ballast").unlink()
            until(lambda: not sender.unsent and daemon.http.get(health).status_code == 200)
            load.settle(site, within=300)
        sender.finish()
    assert daemon.stop() == 0
    assert not [event for event in daemon.events() if "trace" in event]
    endings = load.check(site, witness, sender.acknowledged, excused=["No space left"])
    load.check_nothing_left(site)
    assert site.sql("PRAGMA integrity_check") == [("ok",)]
    load.report(
        "Full disk",
        rounds=rounds,
        signals=len(sender.acknowledged),
        answered_503=sender.answers[503],
        **endings,
    )


def _fill(path):
    with path.open("wb", buffering=0) as ballast, pytest.raises(OSError) as full:
        for _ in range(300):
            ballast.write(bytes(2**20))
    assert full.value.errno == errno.ENOSPC


if __name__ == "__main__":
    with closing(Site(Path(sys.argv[1]))) as site:
        prove(site, int(sys.argv[2]), random.Random(sys.argv[3]))
