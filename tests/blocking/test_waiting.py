import threading
import time
from functools import partial

import pytest
import trio

from archond.blocking import jobs
from archond.blocking.jobs import Job, Reach
from archond.blocking.waiting import in_thread, look_at, look_at_each
from archond.config.files import version_of
from archond.coroutines import without_loop
from archond.errors import Hung

PATIENCE = 0.3


@pytest.fixture
def mount():
    class Mount:
        answers = threading.Event()
        callers = []

        def read(self):
            self.callers.append(threading.get_ident())
            self.answers.wait()
            return "content"

    yield Mount()
    Mount.answers.set()


async def test_a_place_that_hangs_keeps_one_thread_and_comes_back(mount, tmp_path):
    place = Reach(tmp_path)
    for _ in range(100):
        with pytest.raises(Hung, match=f"{tmp_path} does not answer"):
            await look_at(place, mount.read, PATIENCE)
    assert len(mount.callers) == 1
    assert await look_at(Reach(tmp_path, "another"), lambda: 1) == 1

    mount.answers.set()
    while jobs._slow:
        await trio.sleep(0.01)
    assert await look_at(place, mount.read) == "content"


async def test_a_place_is_tried_afresh_once_its_hang_is_old(mount, tmp_path, monkeypatch):
    with pytest.raises(Hung):
        await look_at(Reach(tmp_path), mount.read, PATIENCE)
    monkeypatch.setattr(jobs, "_TRY_AFRESH_SECONDS", PATIENCE)
    assert await look_at(Reach(tmp_path), lambda: "mounted anew", PATIENCE) == "mounted anew"


async def test_hung_places_use_up_no_pool(mount, tmp_path):
    async def ask(number):
        with pytest.raises(Hung):
            await look_at(Reach(tmp_path, number), mount.read, PATIENCE)

    async with trio.open_nursery() as nursery:
        for number in range(50):
            nursery.start_soon(ask, number)
    assert len(set(mount.callers)) == 50
    assert await in_thread(lambda: 1) == 1


async def test_long_work_is_no_hang(tmp_path):
    def work():
        for _ in range(20):
            (lambda: time.sleep(0.05))()
        return "done"

    assert await look_at(Reach(tmp_path), work, PATIENCE * 2) == "done"


async def test_a_cancelled_wait_leaves_its_thread(mount):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(in_thread, mount.read)
        while not mount.callers:
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert not mount.answers.is_set()


def test_a_command_with_no_loop_gets_each_result(mount, tmp_path):
    hung, fine = Job(mount.read, Reach(tmp_path), PATIENCE), Job(lambda: 1, Reach(tmp_path, "b"))
    without_loop(look_at_each([hung, fine]))
    assert fine.result() == 1
    with pytest.raises(Hung):
        hung.result()


async def test_a_command_may_call_an_operation_without_loop_from_within_a_task(tmp_path):
    assert without_loop(look_at(Reach(tmp_path), lambda: time.sleep(0.01) or 1)) == 1


async def test_jobs_taken_together_look_once_and_later_ones_look_again(tmp_path):
    path, place = tmp_path / "file", Reach(tmp_path)
    look = partial(version_of, path)
    together = [Job(look, place), Job(path.touch, place), Job(look, place)]
    await look_at_each(together)
    assert together[2].result() is None
    assert await look_at(place, look) is not None
