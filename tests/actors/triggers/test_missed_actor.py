"""Fetching missed deliveries, on a virtual clock, from a stand-in for GitHub on a real socket."""

import json
import random

import pytest

from archond.errors import Invalid
from archond.journal import deferred
from archond.operations.triggers.failures import WhichFailures, dismiss_failures
from archond.sources.interface import Delivery
from archond.triggers.file import read_triggers
from archond.triggers.missed.history import LATE_SECONDS
from archond.triggers.webhook.receiver import WebhookReceiver
from tests.support.github_api import TOKEN, GitHubApi

CREDENTIAL = {"type": "env", "name": "HOOKS_TOKEN"}


@pytest.fixture
def github(bench, monkeypatch):
    """Waits inside a look take no time, and are noted in `waits`."""
    monkeypatch.setenv("NO_PROXY", "*")
    bench.runtime.home.dotenv.write_text(f"HOOKS_TOKEN={TOKEN}\n")
    with GitHubApi(bench.now) as github:
        github.waits = []

        async def sleep(seconds):
            github.waits += [seconds] if seconds else []

        bench.runtime.sleep = sleep
        yield github


async def define(bench, github, binding=None, **keys):
    missed = {"hook": github.hook, "credential": CREDENTIAL}
    await bench.set(binding, auth="github", missed=missed, **{"inputs": {"n": "/n"}} | keys)


async def arrives(bench, guid, payload, event="push", *, is_deferred=False):
    """Record it as the listener would."""
    home = bench.runtime.home
    config = read_triggers(home)

    def record(tx):
        bound = config.bind(tx, home, "lab", config.trigger("t"))
        delivery = Delivery({"x-github-delivery": guid, "x-github-event": event}, payload.encode())
        signal = WebhookReceiver(home, config.trigger("t"), bound).read_unsigned(delivery)
        return (deferred.add if is_deferred else bound.record)(tx, signal).status

    return await bench.runtime.commit(record)


def requests_made(github):
    made = len(github.seen("list")), len(github.seen("get"))
    github.calls.clear()
    return made


async def test_what_came_after_the_first_look_is_matched_once_and_needs_no_port(bench, github):
    for _ in range(150):
        github.deliver({"n": "before"})
    await define(bench, github, match={"header:X-GitHub-Event": "push"})
    async with bench.running():
        assert requests_made(github) == (1, 0)
        first = github.deliver({"n": 2**63 + 1})
        github.deliver({"n": "other"}, "release")
        github.deliver({}, "ping")
        github.deliver({"n": "é"})
        github.deliver({"n": 2**63 + 1}, guid=first)
        await bench.wait(61)
        assert requests_made(github) == (1, 4)
        assert await arrives(bench, first, '{"n":9223372036854775809}') == "duplicate"
        github.deliver({"n": 2**63 + 1}, guid=first)
        await bench.wait(61)
        assert requests_made(github) == (1, 0)
    assert await bench.inputs() == [2**63 + 1, "é"]
    assert [(each.outcome, each.reason) for each in await bench.receipts()] == [
        ("matched", "fetched from GitHub"),
        ("unmatched", "fetched from GitHub"),
        ("unsupported", "ping; fetched from GitHub"),
        ("matched", "fetched from GitHub"),
    ]
    status = await bench.status()
    assert (status.status, status.url, status.note) == ("active", None, None)
    assert status.last_look_at.startswith("2027-01-05T01:02:00")
    assert status.settings["missed"]["credential"] == "env"


async def test_waking_looks_at_once_with_one_listing_a_page_and_one_request_each(bench, github):
    await define(bench, github)
    async with bench.running():
        requests_made(github)
        for n in range(130):
            github.deliver({"n": n})
        await bench.set_clock("06T09:00")
        assert requests_made(github) == (2, 130)
        await bench.wait(61)
        assert requests_made(github) == (1, 0)
        await bench.wait(2 * LATE_SECONDS + 120)
        requests_made(github)
        await bench.wait(LATE_SECONDS + 60)
        assert not any("cursor" in call.data for call in github.calls)
    assert await bench.inputs() == list(range(130))


async def test_a_delivery_that_is_listed_late_and_far_down_is_still_found(bench, github):
    await define(bench, github, match={"/n": "late"})
    async with bench.running():
        github.unlisted = {github.deliver({"n": "late"})}
        for n in range(110):
            await arrives(bench, github.deliver({"n": n}), "{}")
        await bench.wait(LATE_SECONDS + 90)
        github.unlisted = set()
        await bench.wait(LATE_SECONDS + 60)
    assert await bench.inputs() == ["late"]


@pytest.mark.parametrize("seed", range(2))
async def test_under_latest_the_newest_push_of_each_branch_is_the_one_left(bench, github, seed):
    chance, newest, sent = random.Random(seed), {}, []
    binding = {"overlap": "latest", "per": "branch"}
    await define(bench, github, binding, inputs={"n": "/n", "branch": "/ref"})
    async with bench.running():
        for n in range(40):
            ref = chance.choice("abc")
            newest[ref], guid = n, github.deliver({"n": n, "ref": ref})
            sent.append((guid, {"n": n, "ref": ref}))
            if chance.random() < 0.4:
                await arrives(bench, guid, f'{{"n": {n}, "ref": "{ref}"}}')
                github.unlisted |= {guid} if chance.random() < 0.3 else set()
            if chance.random() < 0.2:
                guid, payload = chance.choice(sent)
                github.deliver(payload, guid=guid)
            await bench.wait(chance.choice([1, 1, 1, 30]))
        await bench.wait(61)
    made = list(zip(await bench.requests(), await bench.inputs(), strict=True))
    assert sorted(n for _, n in made) == list(range(40))
    assert {each.lane: n for each, n in made if each.status != "superseded"} == newest


def push(n, ref="main", repository="acme/site"):
    return {"n": n, "ref": f"refs/heads/{ref}", "repository": {"full_name": repository}}


async def to_run(bench):
    made = zip(await bench.requests(), await bench.inputs(), strict=True)
    return [n for each, n in made if each.status not in ("superseded", "coalesced")]


@pytest.mark.parametrize("overlap", ["coalesce", "queue"])
async def test_an_old_push_yields_to_a_newer_one_of_its_branch_alone(bench, github, overlap):
    await define(bench, github, {"overlap": overlap})
    async with bench.running():
        for missed in (push("old"), push("branch", "dev"), push("repository", "main", "acme/docs")):
            github.deliver(missed)
        github.deliver(push("event"), "workflow_dispatch")
        await arrives(bench, github.deliver(push("new")), json.dumps(push("new")))
        await bench.wait(61)
    assert await to_run(bench) == ["new", "branch", "repository", "event"]
    recent = (await bench.status()).recent
    assert sum("took its place" in (each.detail or "") for each in recent) == 1


async def test_a_push_that_rolls_back_runs_after_the_one_that_it_undoes(bench, github):
    await define(bench, github, {"overlap": "coalesce"})
    async with bench.running():
        for n, ref in zip("aDabaa", ["main", "dev", *["main"] * 4], strict=True):
            github.deliver(push(n, ref))
        await bench.wait(61)
    assert await to_run(bench) == list("aDba")


async def test_deferred_pushes_keep_their_order_while_only_the_newer_is_listed(bench, github):
    await define(bench, github, {"overlap": "coalesce"})
    async with bench.running():
        for n in range(4):
            guid = github.deliver(push(n))
            github.unlisted |= {guid} if n in (0, 3) else set()
            if n != 2:
                await arrives(bench, guid, json.dumps(push(n)), is_deferred=True)
            await bench.wait(2)
        await bench.wait(61)
    assert await to_run(bench) == [0, 1, 2, 3]


async def test_a_gap_longer_than_the_window_stands_until_it_is_dismissed(bench, github):
    github.deliver({"n": "before"})
    await define(bench, github)
    async with bench.running():
        await bench.set_clock("09T01:00")
        assert (await bench.status()).status == "active"  # The list still reaches back.
        github.attempts.clear()
        await bench.set_clock("11T23:00")
        assert (await bench.status()).status == "active"
        github.deliver({"n": "kept"})
        await bench.set_clock("15T01:00")
        await bench.wait(61)
        (concern,) = (await bench.status()).concerns
        assert (concern.status, concern.alert) == ("missed", "gap")
        assert "2027-01-11T23:00" in concern.detail
        await dismiss_failures(bench.context, WhichFailures("t"))
        await bench.wait(61)
        assert (await bench.status()).status == "active"
    assert await bench.inputs() == ["kept"]


def linking_to(address):
    return lambda github, call: (
        200,
        {"Link": f'<{address(github)}>; rel="next"'},
        github.page({})[2],
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda *_: (401, {}, {"message": TOKEN}), "401: the token has expired"),
        (lambda *_: (403, {}, {"message": "Resource not accessible"}), "may not read the hook"),
        (lambda *_: (404, {}, {}), "404: the hook was deleted"),
        (lambda *_: (502, {}, b""), "GitHub answered 502"),
        (lambda *_: (200, {}, b"<html>Log in to the Wi-Fi"), "no list of deliveries"),
        (linking_to(lambda github: "?per_page=100"), "The pages loop"),
        (linking_to(lambda github: f"?cursor={len(github.calls)}"), "The pages loop"),
        (linking_to(lambda github: f"http://localhost:{github.port}/"), "another origin"),
        (
            lambda github, _: (301, {"Location": f"http://localhost:{github.port}/"}, b""),
            "another origin",
        ),
    ],
)
async def test_trouble_names_its_cause_and_loses_nothing(bench, github, answer, cause):
    await define(bench, github)
    async with bench.running():
        github.deliver({"n": 1})
        github.interfere = lambda call: answer(github, call)
        await bench.wait(61)
        status = await bench.status()
        assert (status.status, cause in status.last_error) == ("failing", True), status.last_error
        assert TOKEN not in status.last_error
        assert len(github.calls) <= 4
        assert {call.headers["host"] for call in github.calls} == {f"127.0.0.1:{github.port}"}
        assert not bench.runtime.behind
        github.interfere = lambda call: None
        await bench.wait(61)
        assert ((await bench.status()).status, await bench.inputs()) == ("active", [1])


async def test_a_short_limit_is_waited_out_and_a_long_one_outlives_a_restart(bench, github):
    await define(bench, github)
    answers = {
        2: (403, {"Retry-After": 20}, {}),
        3: (403, {}, {"message": "You have exceeded a secondary rate limit."}),
        5: (429, {"Retry-After": 3000}, {}),
    }
    async with bench.running():
        for n in range(4):
            github.deliver({"n": n})
        github.interfere = lambda call: answers.pop(len(github.seen("get")), None)
        await bench.wait(61)
        assert (github.waits, await bench.inputs()) == ([21, 62], [0, 1])
        assert "rate limit is reached. The next try is at" in (await bench.status()).last_error
    requests_made(github)
    async with bench.running():
        await bench.wait(2990)
        assert (github.calls, bench.runtime.behind) == ([], set())
        await bench.wait(20)
        assert requests_made(github) == (1, 2)
    assert await bench.inputs() == [0, 1, 2, 3]


async def test_one_delivery_that_can_not_be_had_holds_up_no_other(bench, github):
    await define(bench, github)
    async with bench.running():
        hidden, empty = github.deliver({"n": 1}), github.deliver(None)
        github.deliver({"n": 2})
        its_id = str(github.attempts[0][0]["id"])
        github.interfere = lambda call: call.data["id"] == its_id and (404, {}, {})
        await bench.wait(61)
        failing, lost = (await bench.status()).concerns
        assert (hidden in failing.detail, empty in lost.detail) == (True, True)
        github.interfere = lambda call: None
        await bench.wait(61)
    assert await bench.inputs() == [2, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hook": "https://github.com/acme/site/settings/hooks/1"}, "address in GitHub's API"),
        ({"hook": "https://me:pw@api.github.com/repos/a/b/hooks/1"}, "address in GitHub's API"),
        ({"hook": "http://api.github.com/repos/a/b/hooks/1"}, "must start with https"),
        ({"every": "4d"}, "missed.every"),
    ],
)
async def test_a_wrong_key_names_its_fix(bench, keys, message):
    missed = {"hook": "https://api.github.com/orgs/acme/hooks/1", "credential": CREDENTIAL}
    with pytest.raises(Invalid, match=message):
        await bench.set(auth="github", missed=missed | keys)
    with pytest.raises(Invalid, match='needs auth = "github"'):
        await bench.set(auth="gitea", missed=missed)
