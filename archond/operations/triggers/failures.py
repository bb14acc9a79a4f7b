"""Dealing with a trigger's open failures: trying them again, or letting them go."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

from msgspec.structs import replace

from archond.errors import Invalid, NotFound
from archond.journal import (
    actions,
    alerts,
    failures,
    global_pause,
    large_inputs,
    lifecycle,
    line,
    listing,
    order,
    receipts,
    requests,
    timers,
    triggers,
)
from archond.journal.transaction import Transaction
from archond.model.alert_wording import DISMISSED, finally_subjects, runs_subject
from archond.model.base import Name, View
from archond.model.binding import Binding
from archond.model.failure import OpenFailure
from archond.model.receipt import WAITING, Request
from archond.model.run import LIVE, Run
from archond.model.signal import Match, trigger_source
from archond.model.user import Caller
from archond.model.values import digest
from archond.operations.base import Context, Runtime, operation, own_source
from archond.operations.runs import dispatch
from archond.operations.runs.edits import EditCheck, edit_check
from archond.operations.triggers.lookup import named_trigger
from archond.operations.triggers.replaying import ask_again
from archond.triggers.file import NoTrigger, read_triggers

T = TypeVar("T")

FAILURES_AT_ONCE = 50


class WhichFailures(View, frozen=True):
    name: str
    only: list[Name] = []
    """Items, the ends of files' paths, or the starts of ids. Empty means all."""


class RetryFailures(WhichFailures, frozen=True):
    overtaken: bool = False
    """Also the failures that a later delivery has passed, though they are not named."""


class RetriedFailure(View, frozen=True):
    request_id: str
    """The request, and run, that does the work."""
    item: str
    action: Literal["resumed", "asked_again", "under_way"]


class Retried(View, frozen=True):
    name: str
    retries: list[RetriedFailure]
    left: list[str]
    """The requests that were not retried, since they could undo a later delivery's work."""
    paused: bool = False
    """Nothing starts until `archon pause` ends."""


class Dismissed(View, frozen=True):
    name: str
    dismissed: int


@operation("trigger.retry", "admin")
async def retry_failures(context: Context, request: RetryFailures) -> Retried:
    """Go on with each open failed run, and ask again for what was rejected. They wait in line.

    Unless some are named, the retries that were to come later come now too.
    """
    runtime = context.runtime
    config, trigger, host = await named_trigger(runtime, request.name)
    today = config.bindings[trigger.binding].as_binding(host, "", config.path, "")
    is_edited = await edit_check(runtime, today.launch)
    source, left = trigger_source(host, trigger.name), set[str]()

    def retry(tx: Transaction, some: list[OpenFailure]) -> list[RetriedFailure]:
        binding = config.bind(tx, runtime.home, host, trigger).binding
        wanted = (each for each in some if each.request_id not in left)
        return [_retry(tx, context.caller, failure, binding, is_edited) for failure in wanted]

    def bring_forward(tx: Transaction) -> list[RetriedFailure]:
        """In one commit, so that nothing that waits behind one of them passes it."""
        binding, going_on = config.bind(tx, runtime.home, host, trigger).binding, []
        for each in timers.retry_all_from(tx, source):
            asked, run = requests.get(tx, each), listing.find(tx, each)
            if run and lifecycle.fail_if_passed(tx, run):
                continue
            if not (run and _is_outdated(tx, run, asked, binding, is_edited)):
                going_on.append(RetriedFailure(asked.id, asked.item or "", "resumed"))
                continue
            lifecycle.fail_for_good(tx, run, "its job has been changed")
            if asked.keeps_order:  # Else each in turn would fail, and hold up the rest.
                requests.prepare_anew(tx, binding, asked.lane)
            if failure := failures.of_request(tx, run.id):
                going_on.append(_retry(tx, context.caller, failure, binding, is_edited))
        return going_on

    done = [] if request.only else await runtime.commit(bring_forward)
    early = {each.request_id for each in done}
    chosen = await _open_failures(runtime, source, request.only)
    if trigger.order_matters:
        chosen, passed = await runtime.read(partial(_in_order, chosen))
        left = set() if request.only or request.overtaken else passed - early
    opened = await _with_each(runtime, chosen, retry)
    done += [each for each in opened if each.request_id not in early]
    if done and not runtime.is_daemon:
        await dispatch.drain(context, dispatch.Drain(host))
    is_paused = await runtime.read(global_pause.current) is not None
    return Retried(trigger.name, done, sorted(left), is_paused)


def _in_order(found: list[OpenFailure], tx: Transaction) -> tuple[list[OpenFailure], set[str]]:
    """As their signals came, and the requests among them that a later one has passed."""
    asked = {each: requests.get(tx, each.request_id) for each in found}
    ordered = sorted(found, key=lambda each: order.age(tx, asked[each]))
    return ordered, set(order.passed(tx, [*asked.values()]))


def _is_outdated(
    tx: Transaction, run: Run, request: Request, today: Binding, is_edited: EditCheck
) -> bool:
    """A run goes on as it was frozen. That is no use if its binding or workflow has been mended."""
    launch = request.binding.launch
    return launch != today.needing(launch.mounts).launch or is_edited(tx, run)


def _retry(
    tx: Transaction, caller: Caller, failure: OpenFailure, binding: Binding, is_edited: EditCheck
) -> RetriedFailure:
    request, run = requests.get(tx, failure.request_id), listing.find(tx, failure.request_id)
    if request.status in WAITING or (run and run.status in LIVE):
        return RetriedFailure(request.id, failure.item, "under_way")
    binding = binding.needing(request.binding.launch.mounts)
    if run and run.status == "failed" and not _is_outdated(tx, run, request, binding, is_edited):
        if is_new := failures.resume(tx, run, request, binding):
            actions.note_on_run(tx, caller, "resumed", run)
        return RetriedFailure(run.id, failure.item, "resumed" if is_new else "under_way")
    if failure.item or binding.overlap != "latest":  # Under `latest`, newer work may replace it.
        binding = replace(binding, overlap="queue")
    receipt = receipts.get(tx, request.receipt_id)
    match = Match(binding, digest(binding), large_inputs.whole_request(tx, request).event_inputs)
    accepted = ask_again(tx, receipt, request, [match], "retry")
    (again,) = requests.of_receipt(tx, accepted.receipt_id)
    actions.note_replay(tx, caller, receipt.id, accepted.receipt_id, "")
    failures.asked_again(tx, failure, again)
    if again.keeps_order and binding.overlap != "latest":
        line.move_up(tx, again)
    return RetriedFailure(again.id, failure.item, "asked_again")


@operation("trigger.dismiss", "admin")
async def dismiss_failures(context: Context, request: WhichFailures) -> Dismissed:
    """Let open failures go. For all of them, also a missed slot, a gap and refusals."""
    runtime, name = context.runtime, request.name
    config = await runtime.offload(lambda: read_triggers(runtime.home))
    source, trigger = own_source(runtime, name), config.triggers.get(name)
    if trigger is None:  # It has been taken out of the file, or it is another kind of source.
        known = await runtime.read(
            lambda tx: [
                each
                for each in (source, name)
                if failures.count(tx, each) or triggers.get(tx, each).gap
            ]
        )
        if not known:
            raise NoTrigger(name, list(config.triggers))
        source = known[0]

    def the_rest(tx: Transaction, binding: str) -> None:
        triggers.forgive_all(tx, source)
        lane = runs_subject(source, binding, "", None)
        of_finally = [each.subject for each in alerts.starting_with(tx, finally_subjects(source))]
        its_own = [f"{kind}:{source}" for kind in ("missed", "gap", "refused")]
        for subject in (*its_own, lane, *of_finally):
            alerts.call_off(tx, subject, DISMISSED)

    count = await dismiss_all(runtime, source, DISMISSED, request.only)
    if not request.only:
        await runtime.commit(partial(the_rest, binding=trigger.binding if trigger else ""))
    return Dismissed(name, count)


async def dismiss_all(runtime: Runtime, source: str, why: str, only: list[str]) -> int:
    def dismiss(tx: Transaction, some: list[OpenFailure]) -> list[OpenFailure]:
        failures.dismiss(tx, some, why)
        return some

    return len(await _with_each(runtime, await _open_failures(runtime, source, only), dismiss))


async def _open_failures(runtime: Runtime, source: str, only: list[str]) -> list[OpenFailure]:
    """Those that are named, or else all, oldest first."""
    found: list[OpenFailure] = []

    def next_page(tx: Transaction) -> list[OpenFailure]:
        return failures.of_source(tx, source, found[-1] if found else None, FAILURES_AT_ONCE)

    while page := await runtime.read(next_page):
        found += page
    return list(dict.fromkeys(_named(found, each) for each in only)) if only else found


async def _with_each(
    runtime: Runtime,
    chosen: list[OpenFailure],
    act: Callable[[Transaction, list[OpenFailure]], list[T]],
) -> list[T]:
    """Act on those that are still open, a page in each commit."""

    def on_those_still_open(some: list[OpenFailure], tx: Transaction) -> list[T]:
        return act(tx, [now for each in some if (now := failures.of_request(tx, each.request_id))])

    done: list[T] = []
    for first in range(0, len(chosen), FAILURES_AT_ONCE):
        some = chosen[first : first + FAILURES_AT_ONCE]
        done += await runtime.commit(partial(on_those_still_open, some))
    return done


def _named(found: list[OpenFailure], word: str) -> OpenFailure:
    """By its item, by the last parts of its file's path, or by the start of one of its ids."""
    start = word.lower()
    fitting = (
        [each for each in found if each.item == word]
        or [each for each in found if each.item.endswith("/" + word.removeprefix("./"))]
        or [each for each in found if each.request_id.startswith(start)]
        or [each for each in found if each.receipt_id.startswith(start)]
    )
    if len(fitting) > 1:
        raise Invalid(f"{word!r} fits several open failures", hint="give more of its path or id")
    if not fitting:
        hint = "`archon trigger status NAME` lists them. For a run that waits for its retry, use"
        hint += " `archon workflow resume ID`, or name none"
        raise NotFound(f"No open failure has the item or the id {word!r}", hint=hint)
    return fitting[0]
