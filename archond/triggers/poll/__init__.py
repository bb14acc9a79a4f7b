"""A poll looks at a command's output or a URL at an interval, and fires for what is new."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from archond import clock
from archond.config.home import Home
from archond.config.secrets import secrets_of
from archond.errors import Invalid
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.duration import duration, duration_in_words
from archond.model.signal import Signal
from archond.sources.matching import signal_of
from archond.triggers.bound import BoundTrigger
from archond.triggers.interface import Clues, KeyChanges, SampleEvent
from archond.triggers.keys import removing_rivals
from archond.triggers.poll.memory import PollMemory
from archond.triggers.poll.settings import PollSettings
from archond.triggers.runtime import LoopRuntime, repeat


class Poll(PollSettings, frozen=True):
    @classmethod
    def clues(cls) -> Clues:
        return Clues(("command", "url"), "--url or --command")

    @classmethod
    def complete_changes(
        cls, given: KeyChanges, old: Mapping[str, Any], local_zone: str | None
    ) -> KeyChanges:
        of_a_url = ("url", "headers", "next", "next_parameter")
        return removing_rivals(given, {"command": of_a_url, "url": ("command",)})

    def in_words(self) -> str:
        every = f"Every {duration_in_words(self.every)}"
        if not self.has_target:
            return every
        # A URL's path and query may hold a token.
        target = urlsplit(self.url).hostname if self.url else "a command"
        return f"{every}, on {'each new item' if self.has_items else 'a change'} from {target}"

    def shown_settings(self) -> dict[str, Any]:
        """The URL, the command and the headers are left out, as each may hold a token."""
        settings, hidden = super().shown_settings(), ("url", "command", "headers")
        return {key: value for key, value in settings.items() if key not in hidden}

    def revision_settings(self) -> object:
        interval = self.has_target or self.every  # What a poll has seen outlives a new interval.
        return self.command, self.url, self.format, self.items, self.id, interval

    def check_ready(self, home: Home) -> None:
        if self.credential:
            secrets_of(home, self.credential)

    @property
    def takes_samples(self) -> bool:
        return self.has_target

    @property
    def events_outdate(self) -> bool:
        return not self.has_items

    @property
    def order_matters(self) -> bool:
        return self.has_target and not self.has_items

    def last_look(self, progress: Progress) -> clock.Timestamp | None:
        return progress.recall(PollMemory).looked_at

    def period(self, now: float) -> float | None:
        return None if self.has_target else duration(self.every)

    def sample_signals(
        self, home: Home, bound: BoundTrigger, event: SampleEvent, now: float
    ) -> list[Signal]:
        from archond.triggers.poll.results import Result, ResultReader

        if not self.has_target:
            return [bound.signal(None)]
        if event.body is None:
            raise Invalid("A poll is tried on a saved result", hint="give it with --body FILE")
        source, result = bound.source, Result(event.body)
        reader = ResultReader(source, self, bound.binding)
        if not self.has_items:
            return [reader.read_whole(result)[1]]
        page = reader.read_items(result)
        bad = [Signal(source, None, "", "malformed", page.problem)] if page.problem else []
        misses = [item.passed_over for item in page.items if item.passed_over]
        left_out = [signal_of(source, None, "", [miss]) for miss in misses]
        return bad + [item.signal for item in page.items if item.signal] + left_out

    async def run(self, runtime: LoopRuntime, bound: BoundTrigger) -> None:
        if self.has_target:
            from archond.triggers.poll.loop import PollLoop

            await PollLoop(runtime, bound, self).run()
        else:
            await repeat(runtime, bound.source, partial(self._fire_if_due, bound))

    def has_started(self, progress: Progress) -> bool:
        return bool(progress.seen or progress.due_at)

    def _fire_if_due(self, bound: BoundTrigger, tx: Transaction) -> float:
        """With no target: ask for a run, less often while its runs fail. Gives the next time."""
        progress, now = bound.progress(tx), clock.seconds(tx.now)
        next_due = now + duration(self.every)
        due = clock.seconds(progress.due_at) if progress.due_at else next_due
        if due > now:
            return triggers.move(tx, bound.source, min(due, next_due))
        last = clock.seconds(progress.last_fired_at) if progress.last_fired_at else 0
        rests_until = last + self.pause_after(progress.failed_runs)
        if progress.failed_runs and last <= now < rests_until:
            return triggers.move(tx, bound.source, min(rests_until, next_due))
        bound.record(tx, bound.signal(tx.now))
        return triggers.move(tx, bound.source, next_due)
