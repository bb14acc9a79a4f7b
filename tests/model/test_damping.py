"""When an alert is spoken of, with time in hand."""

import random
from itertools import pairwise

from archond.model import damping
from archond.model.damping import REMINDER_SECONDS as DAY
from archond.model.damping import STEADY_SECONDS


class Listener:
    def __init__(self):
        self.now, self.standing, self.heard = 0, None, []

    def _take(self, move):
        self.standing, word = move
        if word:
            self.heard.append((self.now, word))

    def set(self, is_wrong):
        if is_wrong:
            self._take(damping.went_wrong(self.standing, self.now))
        elif self.standing:
            self._take(damping.came_right(self.standing, self.now))

    def wait(self, seconds):
        end = self.now + seconds
        while self.standing and self.standing.due_at <= end:
            assert self.standing.due_at >= self.now
            self.now = self.standing.due_at
            self._take(damping.time_passed(self.standing, self.now))
        self.now = end

    @property
    def words(self):
        return [word for _, word in self.heard]


def test_a_job_that_fails_every_other_time_is_told_of_once_as_flapping():
    for period in (2, 3600):
        listener = Listener()
        for number in range(20):
            listener.set(number % 2 == 0)
            listener.wait(period)
        assert listener.words == ["start", "end", "flapping"]
        listener.wait(STEADY_SECONDS)
        assert (listener.words[3:], listener.standing) == (["end"], None)


def test_a_job_that_fails_nightly_is_told_of_daily():
    listener = Listener()
    for _ in range(30):
        listener.set(True)
        listener.wait(DAY)
    assert listener.words == ["start"] + ["reminder"] * 30


def test_whatever_happens_people_hear_little_and_never_long_believe_what_is_false():
    for seed in range(200):
        dice, listener = random.Random(seed), Listener()
        for _ in range(60):
            listener.set(is_wrong := dice.random() < 0.5)
            listener.wait(steady_for := 10 ** dice.uniform(0, 5.3))
            last_at, last = listener.heard[-1] if listener.heard else (0, "end")
            if is_wrong:
                assert last != "end" and listener.now - last_at <= DAY
            if steady_for >= STEADY_SECONDS:
                assert last in (("start", "reminder") if is_wrong else ("end",))
        times = [at for at, _ in listener.heard]
        assert all(b - a >= STEADY_SECONDS for a, b in zip(times, times[4:], strict=False))
        assert ("end", "end") not in pairwise(listener.words)


def test_a_clock_that_was_ahead_does_not_put_off_the_reminders():
    standing, _ = damping.went_wrong(None, 400 * DAY)
    standing, word = damping.time_passed(standing, 0)
    assert (word, standing.due_at) == (None, DAY)
