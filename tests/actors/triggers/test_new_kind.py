"""A kind that the rest of archond has never heard of needs only its class and its registration."""

import pytest

from archond.config.secrets import secrets_of, withheld_names
from archond.errors import ConfigError, Conflict, Invalid
from archond.journal import triggers
from archond.model.secret import Credential
from archond.operations.triggers import testing
from archond.triggers.interface import Clues, Trigger
from archond.triggers.registry import KINDS, register


class Countdown(Trigger, frozen=True, kw_only=True):
    seconds: int
    login: Credential

    @classmethod
    def clues(cls):
        return Clues(("seconds",), "--seconds")

    def in_words(self):
        return f"Once, after {self.seconds} seconds"

    def revision_settings(self):
        return self.seconds

    def check_ready(self, home):
        secrets_of(home, self.login)

    def sample_signals(self, home, bound, event, now):
        return [bound.signal("a sample")]

    def has_started(self, progress):
        return progress.due_at is not None

    async def run(self, runtime, bound):
        due = runtime.time() + self.seconds
        await runtime.commit(lambda tx: triggers.move(tx, bound.source, due))
        await runtime.sleep_until(due)
        await runtime.commit(lambda tx: bound.record(tx, bound.signal("lift-off")))


@pytest.fixture(autouse=True)
def registered():
    register(Countdown)
    yield
    del KINDS["countdown"]


async def test_it_is_set_checked_tried_shown_and_run(bench):
    keys = {"seconds": 10, "login": {"type": "env", "name": "PAD_KEY"}, "inputs": {"n": ""}}
    with pytest.raises(Invalid, match="--seconds for a countdown"):
        await bench.set()
    with pytest.raises(ConfigError, match="did you mean 'login'"):
        await bench.set(**keys, logn=1)
    with pytest.raises(Conflict, match="PAD_KEY is not set"):
        await bench.set(**keys)
    bench.runtime.home.dotenv.write_text("PAD_KEY=sesame\n")
    await bench.set(**keys)
    assert "PAD_KEY" in withheld_names(bench.runtime.home)

    (tried,) = (await testing.try_trigger(bench.context, testing.TryTrigger("t"))).verdicts
    assert (tried.outcome, bytes(tried.inputs["n"])) == ("queued", b'"a sample"')
    with pytest.raises(Invalid, match="is a countdown, and takes no deliveries"):
        await testing.send_delivery(bench.context, testing.SendDelivery("t"))

    async with bench.running(sleeps_by_wall=False):
        status = await bench.status()
        await bench.wait(11)
    assert (status.type, status.status, status.url) == ("countdown", "active", None)
    assert status.enabled_at == "2027-01-05T01:00:00.000Z"
    assert status.description == "Once, after 10 seconds"
    assert status.next == ["2027-01-05T01:00:10.000Z"]
    assert await bench.inputs() == ["lift-off"]


def test_a_kind_that_lacks_a_method_is_refused():
    class Sketch(Trigger, frozen=True):
        def in_words(self):
            return "Some day"

    with pytest.raises(TypeError, match="Sketch lacks check_ready, clues, has_started, revision"):
        register(Sketch)
