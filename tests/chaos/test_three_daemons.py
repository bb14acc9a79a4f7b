"""Three hosts share resources on one PostgreSQL. In each round the database crashes and comes
back, and then a daemon is killed and started again. The size is the number of rounds.
"""

import time
from contextlib import ExitStack, closing

import pytest

from tests.chaos import load
from tests.support.postgres import Server
from tests.support.site import Site, until

HOSTS = ("one", "two", "three")
BACKLOG = 20
SCHEDULE = """
    [[bindings]]
    name = "tick"
    cwd = "{folder}"
    run = 'echo "$INPUTS_SLOT" >> slots'
    overlap = "queue"

    [[triggers]]
    name = "tick"
    binding = "tick"
    type = "schedule"
    enabled = true
    every = "1s"
    inputs = {{ slot = "/time" }}
"""


@pytest.fixture
def postgres():
    """A server to crash. Only its processes die, so syncing would just slow its recovery."""
    with closing(Server()) as server:
        server.stop("fast")
        with (server.folder / "data/postgresql.conf").open("a") as settings:
            print("fsync = off", file=settings)
        server.start()
        yield server


def test_three_daemons(tmp_path, postgres, size, chance):
    url, rounds = postgres.new_database(), size(1)
    witness = load.Witness(tmp_path / "witness")
    with ExitStack() as stack:
        sites = {
            host: stack.enter_context(closing(Site(tmp_path / host, DATABASE_URL=url)))
            for host in HOSTS
        }
        bindings = {}
        for host, site in sites.items():
            witness.workflow(site)
            site.write(site.home / "triggers.toml", SCHEDULE.format(folder=site.project))
            bindings[f"{host}-pair"] = witness.binding(site, "pair", 2, hostId=host)
            bindings[f"{host}-single"] = witness.binding(
                site, "single", hostId=host, onCrash="resume"
            )
        for site in sites.values():
            load.add_sources(site, bindings)
        anywhere = sites["one"]
        daemons = {host: site.serve(host=host) for host, site in sites.items()}
        sender = stack.enter_context(closing(load.Sender(chance, list(bindings))))

        def work_for_a_moment():
            sender.addresses = [daemon.address("webhooks") for daemon in daemons.values()]
            until(lambda: sender.unsent + load.unfinished(anywhere) < BACKLOG, within=200)
            sender.offer(BACKLOG)
            time.sleep(chance.uniform(0.1, 0.6))

        for _ in range(rounds):
            work_for_a_moment()
            postgres.stop("immediate")
            time.sleep(chance.uniform(0, 1))
            postgres.start()
            work_for_a_moment()
            victim = chance.choice(HOSTS)
            sender.addresses.remove(daemons[victim].address("webhooks"))
            daemons[victim].kill()
            daemons[victim] = sites[victim].serve(host=victim)

        work_for_a_moment()
        sender.finish()
        slots = {host: site.project / "slots" for host, site in sites.items()}
        until(lambda: all(path.exists() for path in slots.values()))
        for site in sites.values():
            site.archon("trigger", "disable", "tick")
        load.settle(anywhere)
        for host, daemon in daemons.items():
            assert daemon.stop() == 0
            assert not [event for event in daemon.events() if "trace" in event]
            load.check_nothing_left(sites[host])
        endings = load.check(anywhere, witness, sender.acknowledged)

        fired = [(host, slot) for host in HOSTS for slot in slots[host].read_text().split()]
        assert len(fired) == len(set(fired)), "a slot fired twice"
        assert not anywhere.sql(
            "SELECT id FROM runs WHERE home <> (SELECT home FROM hosts WHERE hosts.id = runs.host)"
        ), "a run was taken over"
    load.report(
        "Three daemons",
        rounds=rounds,
        signals=len(sender.acknowledged),
        answered_503=sender.answers[503],
        schedule_slots=len(fired),
        **endings,
    )
