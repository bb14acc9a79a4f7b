import json

from archond.journal import triggers

MINUTE = 60.01
"""An actor wakes a moment after its time."""
COMMAND = "echo >> looks; cat result"


def offer(bench, result):
    (bench.folder / "result").write_text(result if isinstance(result, str) else json.dumps(result))


def looks(bench):
    return (bench.folder / "looks").stat().st_size


async def test_a_command_fires_when_its_output_changes(bench):
    offer(bench, "a\n")
    await bench.set(command=COMMAND, every="1m", format="text", first_look="fire", inputs={"n": ""})
    async with bench.running():
        await bench.wait(2 * MINUTE)
        assert (looks(bench), await bench.inputs()) == (3, ["a"])
        offer(bench, "b $(c)\n")
        await bench.wait(MINUTE)
        assert await bench.inputs() == ["a", "b $(c)"]


async def test_a_restart_keeps_the_time_of_the_next_look_and_the_items_seen(bench):
    offer(bench, [0])
    await bench.set(command=COMMAND, every="10m", items="", id="", inputs={"n": ""})
    async with bench.running():
        await bench.wait(9 * MINUTE)
    offer(bench, list(range(251)))
    async with bench.running():
        assert looks(bench) == 1
        await bench.wait(MINUTE)
    assert await bench.inputs() == list(range(1, 251))
    assert (await bench.status()).duplicates == 0


async def test_a_shorter_interval_takes_effect_at_once(bench):
    offer(bench, "a")
    for every in ("1d", "1m"):
        await bench.set(command=COMMAND, every=every)
        async with bench.running():
            await bench.wait(MINUTE)
    assert looks(bench) == 3
    assert [each.reason for each in await bench.receipts()] == ["baseline"]


async def test_a_result_fires_when_it_comes_to_pass_its_rules_under_the_same_id(bench):
    offer(bench, {"sha": "a", "state": "success"})
    rules = {"/state": "success"}
    await bench.set(command=COMMAND, every="1m", id="/sha", match=rules, inputs={"n": "/sha"})
    async with bench.running():
        for state in ("pending", "success", "success"):
            offer(bench, {"sha": "b", "state": state})
            await bench.wait(MINUTE)
    assert await bench.inputs() == ["b"]
    assert [each.outcome for each in await bench.receipts()] == [*["unmatched"] * 2, "matched"]


async def test_failing_looks_back_off_until_one_works(bench):
    await bench.set(command=COMMAND, every="1m", max_backoff="5m")
    looked = []
    async with bench.running():
        for minute in range(1, 19):
            if minute == 12:
                status = await bench.status()
                assert (status.status, status.failures) == ("failing", 4)
                assert "exited with code 1" in status.last_error
                offer(bench, "a")
            before = looks(bench)
            await bench.wait(MINUTE)
            looked += [minute] * (looks(bench) - before)
    assert looked == [2, 6, 11, 16, 17, 18]
    assert (await bench.status()).status == "active"


async def test_a_plain_poll_backs_off_while_its_requests_fail(bench):
    await bench.set(type="poll", every="1m", max_backoff="3m")
    fired = []
    async with bench.running():
        for minute in range(1, 11):
            await bench.wait(MINUTE)
            for request in (await bench.requests())[len(fired) :]:
                fired.append(minute)
                await bench.runtime.commit(lambda tx, r=request: triggers.note_rejection(tx, r, ""))
    assert fired == [1, 3, 6, 9]
