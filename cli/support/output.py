"""Printing. Whatever came from a user or a step stays text: a terminal obeys none of it."""

import re
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo

import msgspec

from archond import clock
from archond.errors import ArchonError
from archond.text import display_width, paint, printable
from cli.support.invocation import flags

_COLOURS = {
    **dict.fromkeys(("completed", "active", "admitted", "matched", "running"), 32),
    **dict.fromkeys(
        ("failed", "failing", "rejected", "malformed", "unavailable", "restarting"), 31
    ),
    **dict.fromkeys(("stuck", "blocked", "refusing", "overdue", "missed"), 31),
    **dict.fromkeys(("paused", "pending", "queued", "retrying", "limited", "stopped"), 33),
}


def json_when_piped() -> bool:
    """Whether to print JSON, in a command whose output Archon's scripts parse without --json."""
    return flags.json or not sys.stdout.isatty()


def print_json(value: object, *, indent: int = 2) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")
    sys.stdout.buffer.flush()


def say(text: str) -> None:
    """Print a result on standard output."""
    print(printable(text), flush=True)


def note(text: str, *, even_if_quiet: bool = False) -> None:
    """Print a remark on standard error, where a person sees it and a pipe does not."""
    if even_if_quiet or not flags.quiet:
        with suppress(OSError):  # A reader that went away must not fail a run.
            print(printable(text), file=sys.stderr, flush=True)


def print_failure(error: ArchonError, *, action: str | None, run_id: str | None) -> None:
    if flags.json:
        about = {"runId": run_id} if run_id else {}
        print_json({"ok": False, **about, "action": action, "error": str(error)})
    hint = f"\nHint: {error.hint}" if error.hint else ""
    print(printable(f"Error: {error.message}{hint}"), file=sys.stderr)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = ""
) -> None:
    cells = [[_one_line(cell) for cell in row] for row in rows]
    if not cells:
        note(empty)
        return
    widths = [max(map(display_width, column)) for column in zip(headings, *cells, strict=True)]
    for row in (headings, *cells):
        painted = (
            _paint(cell, 1 if row is headings else _COLOURS.get(cell))
            + " " * (width - display_width(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        print("  ".join(painted).rstrip())


def print_facts(facts: dict[str, object]) -> None:
    """Aligned names and values, leaving out those that are None or empty."""
    shown = {name: _one_line(value) for name, value in facts.items() if value not in (None, "")}
    width = max(map(len, shown))
    for name, value in shown.items():
        print(f"{_paint(name.ljust(width), 2)}  {_paint(value, _COLOURS.get(value))}")


def ago(moment: clock.Timestamp) -> str:
    return f"{_roughly(time.time() - clock.seconds(moment))} ago"


def from_now(moment: clock.Timestamp) -> str:
    left = clock.seconds(moment) - time.time()
    return f"in {_roughly(left)}" if left > -1 else "overdue"


def local_time(moment: clock.Timestamp, zone: tzinfo | None = None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}"


def with_local_times(explanation: str) -> str:
    """Our explanations give times in UTC. A terminal gets them in the machine's zone."""
    if not sys.stdout.isatty():
        return explanation
    return re.sub(clock.TIMESTAMP_PATTERN, lambda found: local_time(found[0]), explanation)


def start_of(text: str | None, width: int) -> str:
    """As much of it as fits one line of this width."""
    line = " ".join((text or "")[: 4 * width].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def _roughly(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(0, seconds):.0f}s"


def _one_line(value: object) -> str:
    return "" if value is None else printable(" ".join(str(value).splitlines()).replace("\t", " "))


def _paint(text: str, code: int | None) -> str:
    return paint(text, code) if code and sys.stdout.isatty() else text
