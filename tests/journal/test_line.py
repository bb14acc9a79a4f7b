"""Work on a long line goes in pages, so that no transaction holds up the daemon."""

from contextlib import closing

import pytest

from archond.journal import line, receipts, requests, store, users
from archond.model.binding import Binding, Launch
from archond.model.signal import Match, Signal
from archond.model.user import User
from archond.model.values import as_value

LANES = [""] * 150 + [f"lane-{number:03}" for number in range(250)]


@pytest.fixture
def commit(bare_home):
    """Of a journal in which two sources each have a request for each entry of `LANES`."""

    def fill(tx):
        users.add(tx, User("user", "admin", "User"))
        for lane in LANES:
            for name in ("ours", "theirs"):
                binding = Binding(
                    binding_id=name,
                    host_id="host",
                    run_as_user_id="user",
                    resource=name,
                    overlap="queue",
                    launch=Launch("/", "work", {}),
                    per="lane",
                )
                match = Match(binding, "1", {"lane": as_value(lane)})
                receipts.accept(tx, Signal(name, None, "digest", "matched", matches=[match]))

    with closing(store.open_journal(bare_home)) as database:
        store.commit(database, fill)
        yield lambda work: store.commit(database, work)[0]


def busy(commit):
    return [(each.resource, each.lane) for each in commit(lambda tx: list(line.busy_lanes(tx)))]


def test_each_busy_lane_is_listed_once(commit):
    assert busy(commit) == [(name, at) for name in ("ours", "theirs") for at in sorted(set(LANES))]


def test_withdrawing_goes_from_the_back_in_pages_and_spares_other_sources(commit):
    counts, below = [], requests.LAST_RANK
    while below:
        taken, below = commit(lambda tx, below=below: requests.withdraw_page(tx, {"ours"}, below))
        count = len(taken)
        counts.append(count)
        if len(counts) == 1:
            assert ("ours", LANES[0]) in busy(commit) and ("ours", LANES[-1]) not in busy(commit)
    assert sum(counts) == len(LANES) and max(counts) <= requests.WITHDRAWN_AT_ONCE
    assert busy(commit) == [("theirs", at) for at in sorted(set(LANES))]
