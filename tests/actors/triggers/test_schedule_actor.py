from archond.operations.triggers import definitions

HOUR = 3600


async def outcomes(bench):
    return [(each.outcome, each.reason) for each in await bench.receipts()]


async def test_each_slot_fires_once_and_never_early(bench):
    await bench.set(cron="0 2,9 * * *", timezone="Europe/Berlin", inputs={"n": "/time"})
    async with bench.running():
        await bench.wait(7 * HOUR - 0.01)
        assert await bench.inputs() == []
        await bench.wait(24 * HOUR + 1)
    slots = [f"2027-01-{each}:00:00.000Z" for each in ("05T08", "06T01", "06T08")]
    assert await bench.inputs() == slots
    assert [each.received_at[:19] for each in await bench.receipts()] == [s[:19] for s in slots]


async def test_an_interval_keeps_its_rhythm_over_a_restart(bench):
    await bench.set(every="10m", inputs={"n": "/time"})
    for _ in range(2):
        async with bench.running():
            await bench.wait(16 * 60)
    assert [slot[11:19] for slot in await bench.inputs()] == ["01:10:00", "01:20:00", "01:30:00"]


async def test_downtime_is_one_run_and_time_spent_disabled_is_none(bench):
    await bench.set(cron="@hourly", inputs={"n": "/missed"})
    async with bench.running():
        await bench.wait(HOUR / 2)
    await bench.wait(8 * HOUR)
    assert [each[11:16] for each in (await bench.status()).next] == ["02:00", "10:00", "11:00"]
    async with bench.running():
        assert await bench.inputs() == [7]

    await definitions.disable_trigger(bench.context, definitions.Disable("t"))
    await bench.wait(24 * HOUR)
    await bench.set()
    async with bench.running():
        status = await bench.status()
    assert (status.next[0], status.missed) == ("2027-01-06T10:00:00.000Z", 7)
    assert await outcomes(bench) == [("matched", "caught up after missing 7")]


async def test_a_step_forward_fires_once_and_a_step_back_repeats_nothing(bench):
    await bench.set(cron="* * * * *")
    async with bench.running():
        await bench.set_clock("05T09:00:30")
        assert await outcomes(bench) == [("matched", "caught up after missing 479")]
        await bench.set_clock("05T08:50:30")
        await bench.wait(10 * 60)
        assert len(await outcomes(bench)) == 1
        await bench.wait(31)
        assert (await outcomes(bench))[1:] == [("matched", None)]


async def test_a_clock_that_was_far_ahead_does_not_silence_the_schedule(bench):
    await bench.set(cron="* * * * *", inputs={"n": "/time"})
    await bench.set_clock("30T00:00")
    async with bench.running():
        await bench.set_clock("05T01:00:30")
        await bench.wait(31)
    assert await bench.inputs() == ["2027-01-05T01:01:00.000Z"]


async def test_without_catching_up_a_late_slot_only_leaves_a_receipt(bench):
    await bench.set(cron="@hourly", catch_up=False)
    async with bench.running():
        await bench.set_clock("05T04:30")
        await bench.set_clock("05T05:00:05")
    missed = ("unmatched", "missed 3, and catch_up is off")
    assert await outcomes(bench) == [missed, ("matched", None)]
