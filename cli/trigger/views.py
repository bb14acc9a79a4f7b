"""Named triggers on a terminal."""

from zoneinfo import ZoneInfo

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.model.health import BY_DESIGN, Concern
from archond.model.refusals import UNKNOWN_NAME, Refusal
from archond.operations.triggers.status import TriggerList, TriggerView
from archond.text import gist
from cli.support.output import (
    ago,
    json_when_piped,
    local_time,
    note,
    print_facts,
    print_json,
    print_table,
    say,
    with_local_times,
)

_NONE_YET = "No triggers yet. Try: archon trigger set NAME --run COMMAND --every 1h --enable"
_NO_DAEMON = (
    "No daemon is running, so nothing fires yet. Start one with `archon serve`, "
    "or have the system keep one running with `archon service install`."
)


def print_triggers(found: TriggerList, *, in_detail: bool) -> None:
    if json_when_piped():
        print_json(found)
    elif in_detail:
        _print_one(found.triggers[0])
    else:
        _print_all(found)
    if not found.triggers:
        note(_NONE_YET)
    for warning in (warning for each in found.triggers for warning in each.warnings):
        note(f"Warning: {warning}")
    if found.paused:
        note(with_local_times(f"\n{found.paused}."), even_if_quiet=True)
    if found.problem:
        note(f"\nThe last good version of the file is in force, because: {found.problem}")
    if not found.daemon and any(each.enabled for each in found.triggers):
        note(f"\n{_NO_DAEMON}")
    if in_detail and not (only := found.triggers[0]).enabled:
        note(f"\nIt fires only after `archon trigger enable {only.name}`.")


def _print_all(found: TriggerList) -> None:
    if found.triggers:
        print_table(
            ("NAME", "STATUS", "WHEN", "NEXT", "LAST", "RESULT", "REFUSED"),
            (
                (
                    each.name,
                    each.status,
                    each.description,
                    _in_its_zone(each, each.next[0]) if each.enabled and each.next else None,
                    ago(each.recent[0].received_at) if each.recent else None,
                    each.recent[0].outcome if each.recent else None,
                    sum(refusal.count for refusal in each.refused) or None,
                )
                for each in found.triggers
            ),
        )
    for each in found.triggers:
        for concern in _worth_a_line(each):
            say(f"{each.name}: {concern}")
        if each.spent:
            say(f"{each.name}: spent {each.spent}")
        if each.retry_at:
            say(f"{each.name}: a failure is retried at {_in_its_zone(each, each.retry_at)}")
    for name, refusals in found.refused_elsewhere.items():
        say(f"Refused at {'other names' if name == UNKNOWN_NAME else name}: {_counts(refusals)}")


def _print_one(trigger: TriggerView) -> None:
    counts = {
        "fired": trigger.fired,
        "coalesced": trigger.coalesced,
        "duplicate": trigger.duplicates,
        "missed": trigger.missed,
    }
    error_at, failures = trigger.last_error_at, max(trigger.failures, trigger.failed_runs)
    print_facts(
        {
            "trigger": trigger.name,
            "binding": trigger.binding if trigger.binding != trigger.name else None,
            "status": trigger.status,
            "when": trigger.description,
            "url": trigger.url,
            "next": "; ".join(_in_its_zone(trigger, moment) for moment in trigger.next),
            "retry": trigger.retry_at and _in_its_zone(trigger, trigger.retry_at),
            "spent": trigger.spent and str(trigger.spent),
            "note": trigger.note,
            "so far": ", ".join(f"{count} {word}" for word, count in counts.items() if count),
            "last success": trigger.last_success_at and ago(trigger.last_success_at),
            "last error": error_at and f"{ago(error_at)}: {gist(trigger.last_error or '')}",
            "failed": f"{failures} in a row" if failures else None,
            "refused": _counts(trigger.refused),
        }
    )
    if trigger.missing:
        say("\nMissing:" + "".join(f"\n- {each}" for each in trigger.missing))
    if concerns := [each for each in _worth_a_line(trigger) if each.status != "unavailable"]:
        say("".join(f"\n{each.status.capitalize()}: {each}" for each in concerns))
    if trigger.newest_failures:
        print()
        print_table(
            ("OPEN FAILURE", "FAILED", "ITEM", "ERROR"),
            (
                (f.request_id, ago(f.failed_at), f.item, gist(f.error))
                for f in trigger.newest_failures
            ),
        )
    if trigger.recent:
        print()
        print_table(
            ("ID", "SIGNAL", "RESULT", "DETAIL"),
            (
                (f.receipt_id, ago(f.received_at), f.outcome, _briefly(f.detail or ""))
                for f in trigger.recent
            ),
        )


def _worth_a_line(trigger: TriggerView) -> list[Concern]:
    """Without a pause, a stopped daemon and a retry, which are each printed in another place."""
    wanted = (each for each in trigger.concerns if each.status not in (*BY_DESIGN, "stopped"))
    return [replace(each, detail=_briefly(each.detail)) for each in wanted]


def _briefly(explanation: str) -> str:
    return with_local_times(gist(explanation))


def _in_its_zone(trigger: TriggerView, moment: Timestamp) -> str:
    zone = trigger.settings.get("timezone")
    return local_time(moment, ZoneInfo(zone) if zone else None)


def _counts(refusals: list[Refusal]) -> str:
    return ", ".join(f"{each.count} {each.cause} (last {ago(each.last_at)})" for each in refusals)
