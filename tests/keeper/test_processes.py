"""Running and stopping processes, with a keeper inside the test's own process."""

import os
import subprocess
import time
import tracemalloc
from contextlib import asynccontextmanager
from functools import partial

import psutil
import pytest
import trio
import trio.testing

from archond.errors import Invalid
from archond.keeper import child, loop, stopping
from archond.keeper.links import own_keeper
from archond.keeper.processes import Processes
from archond.keeper.records import RecordFile, read
from archond.model.base import new_id
from archond.system import marks
from archond.system.marks import RUN_MARKER, Mark
from archond.workflow.engine.transcript import read_rows
from tests.support.keeper import some_processes
from tests.support.site import until

ENV = {"PATH": os.environ["PATH"]}
NEW_SESSION = "perl -MPOSIX -e 'setsid; $| = 1; print qq($$\\n); sleep 600'"
HANDLES_HANGUP = "perl -e '$SIG{HUP} = sub {}; $| = 1; print qq($$\\n); sleep 600 while 1'"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.3)


def bash(processes, script, **options):
    return processes.run(["bash", "-c", script], cwd="/", env=ENV, **options)


async def alone(script, **options):
    async with some_processes() as processes:
        return await bash(processes, script, **options)


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def followed(tmp_path):
    return lambda hear: {
        "keep": 0,
        "spool": tmp_path / new_id(),
        "spool_limit": 2**20,
        "follow": hear,
    }


@pytest.fixture
def printing(followed):
    @asynccontextmanager
    async def printing(script, count):
        """Run a script until it has printed `count` words, and cancel it when the block ends."""
        printed, enough = bytearray(), trio.Event()

        def hear(chunk):
            printed.extend(chunk)
            if len(printed.split()) >= count:
                enough.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(alone, script, **followed(hear)))
            await enough.wait()
            yield printed
            nursery.cancel_scope.cancel()

    return printing


async def test_output_input_and_exit_code_arrive_exactly():
    content = os.urandom(3_000_000)
    exit = await alone("cat; echo oops >&2; exit 3", stdin=content)
    assert (exit.stdout, exit.overflowed, exit.ok) == (content, False, False)
    assert exit.reason.startswith("exited with code 3: ") and "oops" in exit.last_words


async def test_a_signal_is_named():
    assert (await alone("kill -KILL $$")).reason == "was killed by SIGKILL"


async def test_an_exit_is_seen_by_a_python_without_pidfd_open(monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert (await alone("exit 3")).code == 3
    assert (await alone("sleep 600", timeout=0.05)).timed_out


async def test_a_step_has_no_terminal_no_input_and_default_signals():
    exit = await alone("cat; yes | head -1; echo ${PIPESTATUS[0]}; (: </dev/tty) || echo none")
    assert exit.stdout.split() == [b"y", b"141", b"none"]


async def test_a_flood_is_capped_and_memory_stays_flat():
    tracemalloc.start()
    exit = await alone("head -c 50000000 /dev/zero | tee /dev/stderr", keep=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kept = len(exit.stdout), exit.size
    assert kept == (1000, 50_000_000)
    assert peak < 2_000_000


async def test_an_endless_flood_lets_other_tasks_run_and_times_out(printing):
    async with printing("yes", 1):
        assert (await alone("echo hello")).stdout == b"hello\n"
    assert (await alone("yes", timeout=0.1, keep=0)).timed_out
    assert (await alone("yes", keep=10, stops_when_full=True)).overflowed


@pytest.mark.parametrize("limit", ["timeout", "idle_timeout"])
async def test_a_time_out_ends_only_that_step(limit):
    async with some_processes() as processes:
        earlier = await bash(processes, "sleep 600 >/dev/null 2>&1 & echo $!")
        exit = await bash(processes, "exec >&- 2>&-; sleep 600", **{limit: 0.1})
        assert (exit.timed_out, exit.reason) == (True, "timed out")
        assert alive(earlier.stdout)


@pytest.fixture
def jump(monkeypatch):
    """Moves the keeper's clock on."""
    ahead, real = [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + ahead[0])
    return lambda seconds: ahead.append(ahead.pop() + seconds)


async def test_output_puts_off_the_idle_time_out(jump, followed, tmp_path):
    def hear(chunk):
        jump(900)
        (tmp_path / chunk.decode().strip()).touch()

    script = f"for i in 1 2 3; do echo $i; until [ -e {tmp_path}/$i ]; do sleep 0.01; done; done"
    assert (await alone(script, idle_timeout=1000, **followed(hear))).ok


async def test_a_step_that_ended_while_the_keeper_stood_still_is_not_late(jump, followed, tmp_path):
    def stand_still(pid):
        (tmp_path / "go").touch()
        while alive(pid):
            time.sleep(0.01)
        jump(2000)

    script = f"echo $$; until [ -e {tmp_path}/go ]; do sleep 0.01; done"
    assert (await alone(script, timeout=1000, **followed(stand_still))).ok


async def test_what_a_child_flushes_just_after_the_exit_is_output(monkeypatch):
    monkeypatch.setattr(child, "LAST_WORDS_SECONDS", 60)
    assert (await alone("exec > >(sleep 0.05; cat); echo late")).stdout == b"late\n"


async def test_a_spawn_that_hangs_holds_up_no_other_step(monkeypatch, tmp_path):
    os.mkfifo(mount := tmp_path / "mount")

    def spawn(start, *rest, original=child._spawn):
        if b"first" in start.argv[-1]:
            mount.read_bytes()
        return original(start, *rest)

    monkeypatch.setattr(child, "_spawn", spawn)
    monkeypatch.setattr(marks, "_TURN_SECONDS", 0.01)
    monkeypatch.setattr(
        loop, "EventLoop", lambda is_shared, made=loop.EventLoop: made(is_shared=True)
    )
    said = []

    async def say(word):
        said.append((await bash(processes, f"echo {word}")).stdout)

    async with some_processes() as processes, trio.open_nursery() as nursery:
        nursery.start_soon(say, "first")
        await trio.testing.wait_all_tasks_blocked()
        await say("second")
        await trio.to_thread.run_sync(mount.write_bytes, b"")
    assert said == [b"second\n", b"first\n"]


async def test_a_background_process_serves_later_steps_and_ends_with_the_run(tmp_path):
    chatty = f"until [ -e {tmp_path}/go ]; do sleep 0.01; done; seq 500000 && touch {tmp_path}/done"
    async with some_processes() as processes:
        exit = await bash(processes, f"({chatty}; exec env -i sleep 600) & echo $!")
        await bash(processes, f"cd {tmp_path}; touch go; until [ -e done ]; do sleep 0.01; done")
        assert alive(exit.stdout)
    assert not alive(exit.stdout)


@pytest.mark.parametrize(
    ("script", "options", "lives"),
    [
        (f"read pid < <({NEW_SESSION}); echo $pid", {}, True),
        ("nohup sleep 600 >/dev/null 2>&1 & echo $!", {}, True),
        (f"read pid < <(nohup {HANDLES_HANGUP}); echo $pid", {}, True),
        (f"read pid < <({HANDLES_HANGUP}); echo $pid", {}, False),
        ("nohup true; sleep 600 & echo $!", {}, False),
        ("sleep 600 & echo $!", {"leaves_background": True}, True),
    ],
)
async def test_what_was_meant_to_live_on_does_and_the_log_names_the_rest(
    tmp_path, script, options, lives
):
    run_id, log = new_id(), str(tmp_path / "log")
    async with own_keeper() as keeper:
        processes = Processes(keeper, "1", run_id)
        await processes.open(log_path=log)
        pid = int((await bash(processes, script, attempt="a", **options)).stdout)
        await processes.finish(stop_all=False)
        processes.release()
    assert alive(pid) == lives
    assert any(f"(pid {pid})" in row.content for row in read_rows(log)[0]) != lives
    assert len(stopping.stop(Mark(run_id)).names) == lives
    assert not alive(pid)


@pytest.mark.parametrize("by", ["limit", "descriptor"])
@pytest.mark.parametrize(
    "child",
    [
        "trap '' TERM; sleep 600 & echo $!",
        "(env -i sleep 600 & echo $!)",
        "set -m; (env -i sleep 600 & echo $!)",
        f"({NEW_SESSION} &)",
        f"(env -i {NEW_SESSION} &)",
        f"trap '' TERM; env -i {NEW_SESSION} &",
        "sleep 600 & kill -STOP $!; echo $!",
    ],
)
async def test_cancel_ends_every_process(printing, monkeypatch, child, by):
    if by == "descriptor":
        monkeypatch.setattr(marks, "uses_limit", lambda: False)
    async with printing(f"echo $$; {child}\nexec env -i sleep 600", 2) as pids:
        assert all(map(alive, pids.split()))
    assert not any(map(alive, pids.split()))


@pytest.mark.parametrize(
    "script",
    [
        "{wait}; {next}",
        "set -m; {wait}; {next}",
        "trap : EXIT; ({wait}; {next}) | cat; {next}",
        "bash -c '{wait}; {next}' & wait; {next}",
    ],
)
async def test_a_stopped_step_never_runs_its_next_command(printing, tmp_path, script):
    commands = {"wait": 'sh -c "echo waiting; exec sleep 600"', "next": f": > {tmp_path}/next"}

    async def cancel_it():
        async with printing(script.format(**commands), 1):
            pass

    async with trio.open_nursery() as nursery:
        for _ in range(12):
            nursery.start_soon(cancel_it)
    assert not (tmp_path / "next").exists()


async def test_a_handler_gets_the_grace_to_clean_up(printing, tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 60)
    async with printing(f"trap 'sleep 0.2 && touch {tmp_path}/tidy' EXIT; echo up; sleep 600", 1):
        pass
    assert (tmp_path / "tidy").exists()


async def test_cancel_ends_a_step_that_keeps_forking(printing):
    script = "trap '' TERM; while :; do sleep 600 & echo $!; sleep 0.01; done"
    async with printing(script, 5) as pids:
        pass
    assert not any(map(alive, pids.split()))


async def test_a_listener_that_raises_ends_the_step(followed):
    def refuse(chunk):
        raise Invalid(chunk.decode())

    with pytest.raises(Invalid) as failure:
        await alone("echo $$; sleep 600", **followed(refuse))
    assert not alive(failure.value.message)


def test_a_dead_owners_processes_are_found_and_strangers_are_spared():
    run_id = new_id()
    markers = (f"{run_id}/1", f"{run_id}x/1", "")
    ours, *strangers = (
        subprocess.Popen(["sleep", "600"], env=ENV | {RUN_MARKER: each}, start_new_session=True)
        for each in markers
    )
    try:
        assert stopping.stop(Mark(run_id)).names == [f"sleep (pid {ours.pid})"]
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
    async with some_processes() as processes:
        await bash(processes, "true")
        descriptors = psutil.Process().num_fds()
        with pytest.raises(Invalid, match=message):
            await processes.run(argv, cwd=cwd, env=ENV | env, stdin=b"x")
        await bash(processes, "cat", stdin=b"x")
        assert psutil.Process().num_fds() == descriptors


@pytest.mark.parametrize("where", ["exit_descriptor", "LastWords.add"])
async def test_an_error_in_the_keeper_stops_and_fails_only_its_step(monkeypatch, tmp_path, where):
    def fail(*_):
        until((tmp_path / "pid").exists)
        raise MemoryError

    script = f"echo $$ > {tmp_path}/new; mv {tmp_path}/{{new,pid}}; echo hello; sleep 600"
    async with some_processes() as processes:
        with monkeypatch.context() as patch:
            patch.setattr(f"archond.keeper.child.{where}", fail)
            with pytest.raises(Invalid, match="The keeper failed with MemoryError"):
                await bash(processes, script)
        assert not alive((tmp_path / "pid").read_text())
        assert (await bash(processes, "echo next")).stdout == b"next\n"


async def test_a_record_that_was_held_never_says_of_a_step_that_it_did_not_start(tmp_path):
    held = RecordFile.take(tmp_path / "execution")
    held.load(adopted=[])
    async with own_keeper(tmp_path) as keeper:
        processes = Processes(keeper, "execution", new_id())
        await processes.open(always_recorded=True)
        held.close(remove=False)
        await bash(processes, "true", attempt="a")
        assert "a" in read(held.path).started
        processes.release()
