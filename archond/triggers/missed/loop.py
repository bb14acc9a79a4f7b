"""Looking for one source's missed deliveries: at the start, on waking, and at an interval."""

from collections.abc import Callable, Sequence
from functools import partial

import httpx
import msgspec
from msgspec.structs import replace

from archond import clock
from archond.config.secrets import look_up_secrets, secrets_of
from archond.errors import ArchonError, Invalid, NotFound
from archond.journal import deferred, large_inputs, receipts, triggers
from archond.journal.paging import read_in_pages
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.log import log
from archond.model.base import Record
from archond.model.duration import duration
from archond.model.signal import FETCHED, Signal
from archond.notices import http
from archond.notices.errors import MAX_HOLD_SECONDS, Undelivered
from archond.sources.interface import Delivery
from archond.sources.missed import Missed
from archond.triggers.missed.github import HookAttempt, HookDeliveries, NoPayload
from archond.triggers.missed.history import Bookmark, Order, order_of
from archond.triggers.missed.overtaking import Overtaking
from archond.triggers.runtime import LoopRuntime

CHECKED_AT_ONCE = 200
MAX_UNFETCHED = 10
"""A look goes on past so many deliveries that can't be had. More mean that the hook is gone."""
LONGEST_BACKOFF = 8
"""In intervals."""

_STEP_SECONDS = 1
"""A sleep that ends so much too early or too late shows that the machine has slept."""


class Intake(Record, frozen=True):
    """What differs between a named trigger and a source."""

    source: str
    progress: Callable[[Transaction], Progress]
    read: Callable[[Delivery], Signal]
    record: Callable[[Transaction, Signal], object]
    tell: Callable[[Transaction], None] = lambda tx: None
    """Called after each look, for a source that has no health to raise its alerts."""


class _Memory(Record, frozen=True):
    limited_until: float = 0
    """When GitHub's rate limit ends. It holds through a restart."""


class MissedLoop:
    def __init__(self, runtime: LoopRuntime, missed: Missed, intake: Intake) -> None:
        self._runtime, self._missed, self._intake = runtime, missed, intake
        self._source = intake.source

    async def run(self) -> None:
        runtime = self._runtime
        runtime.behind.add(self._source)
        try:
            async with await runtime.offload(http.open_client) as client:
                while True:
                    progress = await runtime.commit(self._intake.progress)
                    due = progress.recall(_Memory).limited_until
                    if 0 < due - runtime.time() <= MAX_HOLD_SECONDS:
                        await self._let_through()
                    else:
                        due = await self._try_to_look(client, progress)
                    await runtime.sleep_until(due)
                    if abs(runtime.time() - due) > _STEP_SECONDS:
                        runtime.behind.add(self._source)
        finally:
            runtime.behind.discard(self._source)

    async def _try_to_look(self, client: httpx.AsyncClient, progress: Progress) -> float:
        """Gives the time of the next look."""
        runtime, source = self._runtime, self._source
        problem, limited_until = None, 0.0
        try:
            await self._look(client, progress)
        except ArchonError as error:
            problem = f"Missed deliveries can't be fetched. {error}"
            if isinstance(error, Undelivered) and error.retry_after:
                limited_until = runtime.time() + error.retry_after + 1
                problem += f". The next try is at {clock.stamp(limited_until)}"
        await self._let_through()

        def conclude(tx: Transaction) -> None:
            triggers.note_attempt(tx, source, problem)
            triggers.note(tx, source, None)
            triggers.remember(tx, source, _Memory(limited_until))
            self._intake.tell(tx)

        await runtime.commit(conclude)
        intervals = min(2 ** min(progress.failures, 16), LONGEST_BACKOFF) if problem else 1
        return limited_until or runtime.time() + intervals * duration(self._missed.every)

    async def _look(self, client: httpx.AsyncClient, progress: Progress) -> None:
        runtime, missed, now = self._runtime, self._missed, self._runtime.time()
        await look_up_secrets(missed.credential)
        token = secrets_of(runtime.home, missed.credential)[0]
        # Whoever has just set it up, or has been told that it fails, wants the cause at once.
        is_patient = bool(progress.seen) and not progress.failures
        hook = HookDeliveries(runtime, client, missed.deliveries_url, token, is_patient=is_patient)
        if progress.seen is None:
            bookmark = Bookmark.baseline(await hook.attempts(lambda _: True), now)
        else:
            before = msgspec.json.decode(progress.seen, type=Bookmark)
            listed = await hook.attempts(partial(before.is_enough, now))
            if before.has_gap(listed, now):
                await self._note_gap(
                    f"Deliveries may be lost: the last whole look was at "
                    f"{clock.stamp(before.looked_at)}, and GitHub's list does not reach so far back"
                )
            await self._take_in(hook, listed, before.unsettled(listed))
            bookmark = before.after(listed, now)
        seen = msgspec.json.encode(bookmark).decode()
        await runtime.commit(lambda tx: triggers.see(tx, self._source, seen))

    async def _take_in(
        self, hook: HookDeliveries, listed: list[HookAttempt], unsettled: list[HookAttempt]
    ) -> None:
        runtime, source = self._runtime, self._source
        if not (lacking := await self._without_receipts(unsettled)):
            return
        runtime.behind.add(source)
        note = f"Catching up with {len(lacking):,} deliveries. Live ones wait for their turn"
        await runtime.commit(lambda tx: triggers.note(tx, source, note))
        log.info("catching_up", source=source, deliveries=len(lacking))
        order, unfetched = order_of(listed), list[str]()
        overtaking = Overtaking(runtime, source, order)
        for attempt in sorted(lacking, key=lambda each: order[each.guid]):
            find_deferred = partial(deferred.find, source=source, delivery_id=attempt.guid)
            if arrived := await runtime.read(find_deferred):
                await self._let_unlisted_through(order, before=attempt.guid)
            try:
                signal = arrived or await self._fetch(hook, attempt)
            except (NotFound, Invalid) as error:  # It must not keep the others from their runs.
                unfetched.append(attempt.guid)
                if len(unfetched) > MAX_UNFETCHED:
                    raise
                cause = "GitHub answered 404" if isinstance(error, NotFound) else str(error)
                continue
            await self._record(await overtaking.applied_to(signal, attempt.guid))
        if unfetched:
            raise Invalid(f"The delivery {unfetched[-1]} is listed, but: {cause}")

    async def _let_unlisted_through(self, order: dict[str, Order], before: str) -> None:
        """Those that GitHub does not list yet, and that arrived before a deferred one was sent."""
        oldest = partial(deferred.oldest, source=self._source)
        while (signal := await self._runtime.read(oldest)) and signal.delivery_id not in order:
            if not (signal.occurred_at and clock.seconds(signal.occurred_at) < order[before][0]):
                return
            order[signal.delivery_id or ""] = order[before]
            await self._record(signal)

    async def _without_receipts(self, attempts: list[HookAttempt]) -> list[HookAttempt]:
        """One attempt for each delivery."""

        def check(tx: Transaction, some: Sequence[HookAttempt]) -> list[HookAttempt]:
            return [a for a in some if not receipts.id_for_delivery(tx, self._source, a.guid)]

        distinct = list({each.guid: each for each in attempts}.values())
        return await read_in_pages(self._runtime, distinct, CHECKED_AT_ONCE, check)

    async def _fetch(self, hook: HookDeliveries, attempt: HookAttempt) -> Signal:
        try:
            delivery = await hook.delivery(attempt)
            signal = await self._runtime.offload(lambda: self._intake.read(delivery))
        except NoPayload as error:
            await self._note_gap(f"The delivery {attempt.guid} is lost: {error}")
            signal = Signal(self._source, attempt.guid, "", "malformed", str(error))
        reason = f"{signal.reason}; fetched from GitHub" if signal.reason else "fetched from GitHub"
        sent_at = signal.occurred_at or clock.stamp(attempt.delivered_at.timestamp())
        return replace(signal, digest=FETCHED, reason=reason, occurred_at=sent_at)

    async def _record(self, signal: Signal) -> None:
        def record(tx: Transaction) -> None:
            deferred.drop(tx, signal)
            self._intake.record(tx, signal)

        await self._runtime.commit(large_inputs.sized(signal, record))

    async def _let_through(self) -> None:
        """Give the deferred deliveries their receipts. The source is then no longer behind."""
        runtime, oldest = self._runtime, partial(deferred.oldest, source=self._source)

        def conclude(tx: Transaction) -> bool:
            """In a commit, so that no delivery is deferred after the last one was looked for."""
            if oldest(tx) is None:
                runtime.behind.discard(self._source)
                return True
            return False

        while not await runtime.commit(conclude):
            while signal := await runtime.read(oldest):
                await self._record(signal)

    async def _note_gap(self, why: str) -> None:
        await self._runtime.commit(lambda tx: triggers.note_gap(tx, self._source, why))
