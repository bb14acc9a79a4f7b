"""The loop of a poll that has a command or a URL to look at."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from archond import clock
from archond.errors import ArchonError, Invalid
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.base import Record
from archond.model.duration import roughly
from archond.notices.errors import Undelivered
from archond.triggers.bound import BoundTrigger
from archond.triggers.poll.command import masked, run_command, stop_leftover_command
from archond.triggers.poll.memory import PollMemory
from archond.triggers.poll.receipts import ItemReceipts
from archond.triggers.poll.results import ItemPage, Result, ResultReader, as_baseline
from archond.triggers.poll.settings import PollSettings
from archond.triggers.poll.walk import Look, Walk
from archond.triggers.runtime import LoopRuntime

if TYPE_CHECKING:
    from archond.triggers.poll.server import PolledServer

WAITS_FOR_A_PAGE = 3
TRUSTED_304S = 9
"""In a row, for a list that may grow at its end, and so gain a page under its first one's ETag."""

_WAYS_OUT = (
    'if new items always come first, set new_items = "first"; '
    "to read only the first page, set next = false"
)
_UNREAD_PAGES = (
    "{} shows that the list has further pages, where new items would be missed (set `next` to the "
    "cursor's pointer, if there is one, and `next_parameter` to the query's key for the cursor or "
    "page number; to read only the first page, set next = false)"
)


class _Settled(Record, frozen=True):
    """A first page that has nothing more to tell. It is not stored: new rules must see it again."""

    digest: str
    conditions: dict[str, str]
    may_gain_a_page: bool


class PollLoop:
    def __init__(self, runtime: LoopRuntime, bound: BoundTrigger, poll: PollSettings) -> None:
        self._runtime = runtime
        self._bound = bound
        self._poll = poll
        self._reader = ResultReader(bound.source, poll, bound.binding)
        self._settled: _Settled | None = None
        self._not_modified = 0
        self._asked_wait = 0.0
        """The seconds for which the server has asked to be left alone, during this look."""
        self._receipts = ItemReceipts(runtime, bound)

    async def run(self) -> None:
        runtime = self._runtime
        if self._poll.command:
            await stop_leftover_command(runtime, self._poll)
        else:
            await runtime.offload(partial(import_module, "archond.triggers.poll.server"))
        while True:
            progress = await self._wait_until_due()
            self._asked_wait = 0
            try:
                problem = await self._look(progress)
            except ArchonError as error:
                problem = str(error)
                self._note_wait(error)
            await self._plan_next_look(problem, self._asked_wait)

    def _note_wait(self, error: ArchonError) -> None:
        self._asked_wait = error.retry_after if isinstance(error, Undelivered) else 0

    async def _wait_until_due(self) -> Progress:
        runtime = self._runtime
        progress = await runtime.commit(self._bound.progress)
        due = clock.seconds(progress.due_at) if progress.due_at else 0
        pause = max(self._poll.pause_after(progress.failures), progress.recall(PollMemory).held_for)
        # A wait longer than the pause dates from other settings or a wrong clock: skip it.
        while 0 < due - runtime.time() <= pause + 0.001:  # The journal's times are rounded.
            await runtime.sleep_until(due)
        return progress

    async def _plan_next_look(self, problem: str | None, held_for: float) -> None:
        source = self._bound.source
        if problem:
            problem += f", and asked for a wait of {roughly(held_for)}" if held_for else ""
            problem = await masked(self._runtime, self._poll, self._bound.binding, problem)

        def plan(tx: Transaction) -> None:
            triggers.note_attempt(tx, source, problem)
            progress = triggers.get(tx, source)
            memory = replace(progress.recall(PollMemory), looked_at=tx.now, held_for=held_for)
            triggers.remember(tx, source, memory)
            pause = max(self._poll.pause_after(progress.failures), held_for)
            triggers.move(tx, source, clock.seconds(tx.now) + pause)

        await self._runtime.commit(plan)

    async def _look(self, progress: Progress) -> str | None:
        """Fire for whatever is new. Gives what was wrong, if the rest was still of use."""
        runtime, poll = self._runtime, self._poll
        memory = progress.recall(PollMemory).items
        if progress.seen is None or (memory and memory.is_sweep_due(runtime.time())):
            self._settled = None
        if poll.command:
            result = await run_command(runtime, poll, self._bound.binding)
            return await self._take_in(result, progress, None)
        from archond.triggers.poll.server import open_server

        async with open_server(runtime, poll) as server:
            changed = await server.fetch(self._conditions())
            self._not_modified = 0 if changed else self._not_modified + 1
            return await self._take_in(changed, progress, server) if changed else None

    def _conditions(self) -> dict[str, str]:
        settled = self._settled
        if not settled or (settled.may_gain_a_page and self._not_modified >= TRUSTED_304S):
            return {}
        return settled.conditions

    async def _take_in(
        self, result: Result, progress: Progress, server: "PolledServer | None"
    ) -> str | None:
        settled, self._settled = self._settled, None
        if settled and settled.digest == result.digest:
            self._settled = replace(settled, conditions=result.conditions)
            return None
        first: Look = "baseline" if self._poll.first_look == "baseline" else "first"
        look: Look = first if progress.seen is None else "later"
        if self._poll.has_items:
            memory = progress.recall(PollMemory).items if look == "later" else None
            walk = Walk(self._poll, look, memory, self._runtime.time())
            return await self._take_in_list(result, walk, server)
        seen, signal = await self._runtime.offload(partial(self._reader.read_whole, result))

        def record(tx: Transaction) -> None:
            self._bound.record(tx, as_baseline(signal) if look == "baseline" else signal)
            triggers.see(tx, self._bound.source, seen)

        if seen != progress.seen:
            await self._runtime.commit(record)
        self._settled = _Settled(result.digest, result.conditions, may_gain_a_page=False)
        return None

    async def _take_in_list(
        self, first: Result, walk: Walk, server: "PolledServer | None"
    ) -> str | None:
        """Nothing fires before the last page is read. So a failure leaves the next look the same
        known item to page to, and a crash leaves it a newer one, with nothing missing below it."""
        page = await self._page_in(first)
        problem, recorded, unread = page.problem, set[str](), page.sign_of_more
        while True:
            link = page.next if server else None
            recorded |= (of_page := await self._receipts.among(page.items))
            if not (walk.add(page, of_page, has_next=bool(link)) and server and link):
                break
            if why_not := server.turn_to(link):
                walk.stop(why_not)
                break
            if not walk.has_enough:
                page = await self._page_in(await self._further_page(server))
                problem = problem or page.problem
            elif spare := await self._spare_page(server):
                page = spare
            else:
                break
        if walk.cut_short and walk.look == "baseline":
            raise Invalid(walk.cut_short, hint=_WAYS_OUT)
        found = await self._runtime.offload(partial(walk.findings, has_more=bool(unread)))
        await self._receipts.record(found, recorded)
        problem = walk.cut_short or problem
        if unread and not found.shows_news_on_top:
            problem = problem or _UNREAD_PAGES.format(unread)
        if not problem and (found.shows_news_on_top or walk.pages == 1):
            self._settled = _Settled(first.digest, first.conditions, not found.shows_news_on_top)
        return problem

    async def _page_in(self, result: Result) -> ItemPage:
        return await self._runtime.offload(partial(self._reader.read_items, result))

    async def _spare_page(self, server: "PolledServer") -> ItemPage | None:
        """One that a sweep can do without, so it is not worth a failure or a rate limit."""
        try:
            result = None if server.is_rationed else await server.fetch({})
            return await self._page_in(result) if result else None
        except ArchonError as error:
            self._note_wait(error)
            return None

    async def _further_page(self, server: "PolledServer") -> Result:
        """A rate limit is waited out here. A look that began again might never get past it."""
        waits = 0
        while True:
            try:
                result = await server.fetch({})
            except Undelivered as error:
                if not error.retry_after or waits == WAITS_FOR_A_PAGE:
                    raise
                waits += 1
                await self._plan_next_look(str(error), error.retry_after)
                await self._wait_until_due()
            else:
                assert result
                return result
