"""Where the marks of the timeline and the bars of recent runs go. Lengths are in per cent."""

import time
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup

from actors.listeners.console.exchange import root
from actors.listeners.console.times import span, took
from archond import clock
from archond.journal.activity import BusyPeriod, RunSpan
from archond.operations.triggers.timeline import HOUR, HOURS, DueHour, Timeline

_LOWEST_BAR = 12
_HOUR_WIDTH = 100 / HOURS
_BLOCK_WIDTH, _THINNEST_MARK = 0.86 * _HOUR_WIDTH, 0.7


class Bars(NamedTuple):
    shapes: Markup
    summary: str
    """For a reader who can't see them."""
    usual: str | None
    longest: str | None


class DrawnTrack(NamedTuple):
    name: str | None
    shapes: Markup
    summary: str


class Chart(NamedTuple):
    start: clock.Timestamp
    end: clock.Timestamp
    now: float
    hours: list[tuple[float, clock.Timestamp]]
    """The browser labels those that are round in the reader's zone."""
    rows: list[DrawnTrack]


def draw_runs(newest_first: Sequence[RunSpan], slots: int) -> Bars:
    """The newest is at the right. A failure stands higher, so that a quick one is noticed."""
    now, base = time.time(), root()
    lengths = [_length(run, now) for run in newest_first]
    longest, step = max(lengths, default=0), 100 / slots
    shapes = []
    for index in range(slots):
        place = f'x="{100 - (index + 0.92) * step:.2f}%" width="{0.84 * step:.2f}%"'
        if index >= len(lengths):
            shapes.append(f'<rect class="unused" {place} y="94%" height="6%"/>')
            continue
        run, length = newest_first[index], lengths[index]
        height = max(
            _LOWEST_BAR * (3 if run.status == "failed" else 1), 100 * length / (longest or 1)
        )
        shapes.append(
            f'<a class="{run.status}" href="{base}/runs/{run.id}" tabindex="-1">'
            f"{_title(run.started_at, _in_words(run, length))}"
            f'<rect class="reach" {place} height="100%"/>'
            f'<rect {place} y="{100 - height:.0f}%" height="{height:.0f}%"/></a>'
        )
    ended = [each for run, each in zip(newest_first, lengths, strict=True) if run.completed_at]
    outcomes = ", ".join(run.status for run in newest_first) or "none"
    return Bars(
        Markup("".join(reversed(shapes))),
        f"Recent runs, newest first: {outcomes}",
        span(median(ended)) if ended else None,
        span(longest) if longest else None,
    )


def draw_timeline(timeline: Timeline) -> Chart:
    """A run that has its hour to itself is drawn where it was. Several share a block."""
    start, now, base = clock.seconds(timeline.start), clock.seconds(timeline.now), root()
    hours = [(round(n * _HOUR_WIDTH, 2), clock.stamp(start + n * HOUR)) for n in range(HOURS + 1)]

    def place(at: float) -> float:
        return (at - start) / HOUR * _HOUR_WIDTH

    def block(hour: int, earliest: float = 0, latest: float = 100) -> str:
        left = max(hours[hour][0], earliest)
        return _mark(left, min(hours[hour][0] + _BLOCK_WIDTH, latest) - left)

    def ran(each: BusyPeriod, of_trigger: str) -> str:
        if each.has_others:
            since, until = hours[each.period][1], hours[each.period + 1][1]
            target = f"/runs?{of_trigger}since={since}&amp;until={until}"
            status = "failed" if each.has_failure else each.status
            words = "several runs, with a failure" if each.has_failure else "several runs"
            inside = _title(since, words) + block(each.period, latest=place(now))
        else:
            target, status, length = f"/runs/{each.id}", each.status, _length(each, now)
            inside = _title(each.started_at, _in_words(each, length))
            left = min(place(clock.seconds(each.started_at)), place(now) - _THINNEST_MARK)
            inside += _mark(left, length / HOUR * _HOUR_WIDTH)
        return f'<a class="{status}" href="{base}{target}" tabindex="-1">{inside}</a>'

    def due(each: DueHour) -> str:
        if each.has_others:
            inside = _title(each.at, "due several times") + block(each.period, place(now))
        else:
            inside = _title(each.at, "due") + _mark(place(max(now, clock.seconds(each.at))), 0)
        return f'<g class="due">{inside}</g>'

    rows = []
    for track in timeline.tracks:
        of_trigger = f"trigger={quote(track.name)}&amp;" if track.name else ""
        shapes = [*map(due, track.ahead), *(ran(each, of_trigger) for each in track.past)]
        failing = sum(each.has_failure for each in track.past)
        summary = f"Hours with runs: {len(track.past)}. Hours with a failure: {failing}."
        summary += f" Hours in which it is due: {len(track.ahead)}." if track.name else ""
        rows.append(DrawnTrack(track.name, Markup("".join(shapes)), summary))
    return Chart(hours[0][1], hours[-1][1], round(place(now), 2), hours[1:-1], rows)


def _length(run: RunSpan, now: float) -> float:
    if run.completed_at:
        return took(run.worked_seconds, run.started_at, run.completed_at)
    present = now - clock.seconds(run.resumed_at or run.started_at)
    return (run.worked_seconds or 0) + (present if run.status == "running" else 0)


def _in_words(run: RunSpan, length: float) -> str:
    return f"{run.status} after {span(length)}" if run.completed_at else run.status


def _mark(left: float, width: float) -> str:
    return f'<rect x="{left:.2f}%" width="{max(width, _THINNEST_MARK):.2f}%" height="100%"/>'


def _title(at: clock.Timestamp, words: str) -> str:
    """times.js puts the time before the words."""
    return f'<title data-at="{at}">{words}</title>'
