import pytest

from archond.operations.triggers import definitions
from archond.system import platform
from archond.triggers.schedule import loop

HOUR = 3600


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    """Its network and its boot, for a test to change."""
    state = {"is_online": True, "boot": "first"}
    monkeypatch.setattr(loop, "has_default_route", lambda: state["is_online"])
    for module in (loop, platform):
        monkeypatch.setattr(module, "boot_id", lambda: state["boot"])
    return state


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
        await bench.wait(10 * 60)
        await bench.set_clock("05T09:00:30")
        await bench.wait(10 * 60)
        assert len(await outcomes(bench)) == 11
        await bench.wait(31)
        assert (await outcomes(bench))[11:] == [("matched", None)]


@pytest.mark.parametrize("keys", [{"every": "1s"}, {"cron": "* * * * * *"}], ids=str)
async def test_a_clock_that_is_briefly_ahead_stops_nothing(bench, keys):
    await bench.set(**keys, inputs={"n": "/time"})
    async with bench.running():
        await bench.wait(2.5)
        await bench.set_clock("05T03:00:02.5")
        await bench.wait(3)
        await bench.set_clock("05T01:00:05.5")
        await bench.wait(3.2)
    slots = ["01:00:01", "01:00:02", *(f"03:00:0{n}" for n in (2, 3, 4, 5))]
    slots += ["01:00:06", "01:00:07", "01:00:08"]
    assert [slot[11:19] for slot in await bench.inputs()] == slots


async def test_a_slot_that_a_wrong_clock_fired_early_does_not_fire_again(bench):
    await bench.set(cron="@hourly", inputs={"n": "/time"})
    async with bench.running():
        await bench.set_clock("05T03:10")
        await bench.set_clock("05T01:10")
        await bench.wait(3 * HOUR)
    assert [slot[11:16] for slot in await bench.inputs()] == ["03:00", "02:00", "04:00"]


async def test_jitter_is_fixed_and_shown_and_changing_it_loses_no_slot(bench):
    await bench.set(cron="0 3 * * *", jitter="1h", inputs={"n": "/time"})
    shown = (await bench.status()).next
    assert len({each[11:] for each in shown}) == 1 and "03:00:01" < shown[0][11:] < "04:00"
    async with bench.running():
        assert (await bench.status()).next == shown
        await bench.wait(26 * HOUR + 1)
    assert [each.received_at[:19] for each in await bench.receipts()] == [shown[0][:19]]
    await bench.set(jitter=None)
    async with bench.running():
        await bench.wait(HOUR)
    assert await bench.inputs() == [f"2027-01-0{day}T03:00:00.000Z" for day in (5, 6)]


@pytest.mark.parametrize("comes_back", [True, False])
async def test_a_catch_up_waits_briefly_for_the_network(bench, machine, comes_back):
    await bench.set(cron="0 3 * * *")
    async with bench.running():
        machine["is_online"] = False
    await bench.set_clock("05T08:00")
    async with bench.running(sleeps_by_wall=False):
        await bench.wait(20)
        status = await bench.status()
        assert (status.fired, status.note) == (0, "Waiting up to 60s for the network")
        machine["is_online"] = comes_back
        await bench.wait(1 if comes_back else 41)
        status = await bench.status()
        assert (status.fired, status.note) == (1, None)


async def test_reboot_fires_once_for_each_boot_and_after_the_network(bench, machine):
    async def fired_after(seconds):
        async with bench.running(sleeps_by_wall=False):
            await bench.wait(seconds)
        return (await bench.status()).fired

    await bench.set(cron="@Reboot")
    assert await fired_after(HOUR) == 0
    machine |= {"boot": "second", "is_online": False}
    assert await fired_after(30) == 0
    machine["is_online"] = True
    assert [await fired_after(HOUR), await fired_after(HOUR)] == [1, 1]
    machine["boot"] = "third"
    assert await fired_after(0) == 2
    status = await bench.status()
    assert (status.description, status.next) == ("At each boot", [])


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
