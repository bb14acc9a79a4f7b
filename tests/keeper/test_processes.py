import os
import subprocess
import tracemalloc
from contextlib import asynccontextmanager

import psutil
import pytest
import trio

from archond.config.environment import RUN_MARKER
from archond.errors import Invalid
from archond.keeper import stopping
from archond.keeper.processes import STDERR_TAIL_BYTES, Processes
from archond.model.base import new_id

ENV = {"PATH": os.environ["PATH"]}
NEW_SESSION = "perl -MPOSIX -e 'setsid; $| = 1; print qq($$\\n); sleep 600'"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.3)


def bash(processes, script, **options):
    return processes.run(["bash", "-c", script], cwd="/", env=ENV, **options)


async def alone(script, **options):
    async with Processes(new_id()) as processes:
        return await bash(processes, script, **options)


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@asynccontextmanager
async def printing(script, count):
    """Run a script until it has printed `count` words, and cancel it when the block ends."""
    printed, enough = bytearray(), trio.Event()

    def hear(chunk):
        printed.extend(chunk)
        if len(printed.split()) >= count:
            enough.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: alone(script, on_stdout=hear))
        await enough.wait()
        yield printed
        nursery.cancel_scope.cancel()


async def test_output_input_and_exit_code_arrive_exactly():
    content = os.urandom(3_000_000)
    exit = await alone("cat; echo oops >&2; exit 3", stdin=content)
    assert (exit.stdout, exit.overflowed, exit.ok) == (content, False, False)
    assert exit.reason == "exited with code 3: oops"


async def test_a_signal_is_named():
    assert (await alone("kill -KILL $$")).reason == "was killed by SIGKILL"


async def test_a_step_has_no_terminal_no_input_and_default_signals():
    exit = await alone("cat; yes | head -1; echo ${PIPESTATUS[0]}; (: </dev/tty) || echo none")
    assert exit.stdout.split() == [b"y", b"141", b"none"]


async def test_a_flood_is_capped_and_memory_stays_flat():
    tracemalloc.start()
    exit = await alone("head -c 50000000 /dev/zero | tee /dev/stderr", keep=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(exit.stdout), exit.overflowed, len(exit.stderr)) == (1000, True, STDERR_TAIL_BYTES)
    assert peak < 2_000_000


async def test_an_endless_flood_lets_other_tasks_run_and_times_out():
    async with printing("yes", 1):
        assert (await alone("echo hello")).stdout == b"hello\n"
    assert (await alone("yes", timeout=0.1, keep=0)).timed_out


@pytest.mark.parametrize("limit", ["timeout", "idle_timeout"])
async def test_a_time_out_ends_only_that_step(limit):
    async with Processes(new_id()) as processes:
        earlier = await bash(processes, "sleep 600 >/dev/null 2>&1 & echo $!")
        exit = await bash(processes, "exec >&- 2>&-; sleep 600", **{limit: 0.1})
        assert (exit.timed_out, exit.reason) == (True, "timed out")
        assert alive(earlier.stdout)


async def test_output_puts_off_the_idle_time_out(mock_clock):
    script = "for i in 1 2 3 4; do echo $i; sleep 0.01; done"
    exit = await alone(script, idle_timeout=10, on_stdout=lambda _: mock_clock.jump(9))
    assert exit.ok


async def test_what_a_child_flushes_just_after_the_exit_is_output(mock_clock):
    assert (await alone("exec > >(sleep 0.05; cat); echo late")).stdout == b"late\n"


async def test_a_background_process_serves_later_steps_and_ends_with_the_run(tmp_path):
    chatty = f"until [ -e {tmp_path}/go ]; do sleep 0.01; done; seq 500000 && touch {tmp_path}/done"
    async with Processes(new_id()) as processes:
        exit = await bash(processes, f"({chatty}; exec env -i sleep 600) & echo $!")
        await bash(processes, f"cd {tmp_path}; touch go; until [ -e done ]; do sleep 0.01; done")
        assert alive(exit.stdout)
    assert not alive(exit.stdout)


async def test_a_new_session_outlives_a_run_that_ends_by_itself():
    run_id = new_id()
    async with Processes(run_id) as processes:
        exit = await bash(processes, f"read pid < <({NEW_SESSION}); echo $pid")
    assert alive(exit.stdout)
    assert stopping.stop_processes(run_id) == 1
    assert not alive(exit.stdout)


@pytest.mark.parametrize(
    "child",
    [
        "trap '' TERM; sleep 600 & echo $!",
        "(env -i sleep 600 & echo $!)",
        "set -m; (env -i sleep 600 & echo $!)",
        f"({NEW_SESSION} &)",
        f"trap '' TERM; env -i {NEW_SESSION} &",
        "sleep 600 & kill -STOP $!; echo $!",
    ],
)
async def test_cancel_ends_every_process(child):
    async with printing(f"echo $$; {child}\nexec env -i sleep 600", 2) as pids:
        assert all(map(alive, pids.split()))
    assert not any(map(alive, pids.split()))


async def test_cancel_ends_a_step_that_keeps_forking():
    async with printing(
        "trap '' TERM; while :; do sleep 600 & echo $!; sleep 0.01; done", 5
    ) as pids:
        pass
    assert not any(map(alive, pids.split()))


async def test_a_listener_that_raises_ends_the_step():
    def refuse(chunk):
        raise Invalid(chunk.decode())

    with pytest.raises(Invalid) as failure:
        await alone("echo $$; sleep 600", on_stdout=refuse)
    assert not alive(failure.value.message)


def test_a_dead_owners_processes_are_found_and_strangers_are_spared():
    run_id = new_id()
    markers = (f"{run_id}/1", f"{run_id}x/1", "")
    ours, *strangers = (
        subprocess.Popen(["sleep", "600"], env=ENV | {RUN_MARKER: each}, start_new_session=True)
        for each in markers
    )
    try:
        assert stopping.stop_processes(run_id) == 1
        assert ours.wait() == -15
        assert [each.poll() for each in strangers] == [None, None]
    finally:
        for each in strangers:
            each.kill()
            each.wait()


@pytest.mark.parametrize(
    ("argv", "cwd", "env", "message"),
    [
        (["no-such-program"], "/", {}, "Can't start no-such-program: No such file"),
        (["true"], "/no/such/folder", {}, "/no/such/folder: No such file"),
        (["true"], "/", {"A": "x\0"}, "null byte"),
        (["true"], "/", {"A": "x" * 5_000_000}, "too large"),
    ],
)
async def test_what_cannot_start_says_why_and_leaks_nothing(argv, cwd, env, message):
    await alone("true")
    descriptors = psutil.Process().num_fds()
    with pytest.raises(Invalid, match=message):
        await Processes(new_id()).run(argv, cwd=cwd, env=ENV | env, stdin=b"x")
    await alone("cat", stdin=b"x")
    assert psutil.Process().num_fds() == descriptors
