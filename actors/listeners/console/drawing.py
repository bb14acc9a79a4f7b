"""Where the boxes of a step graph and the bars of its timings go."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from archond import clock
from archond.operations.runs.graph import GraphNode
from archond.operations.runs.listing import StepView

MAX_NODES = 150
"""A larger graph tells less than the list of its steps."""
BOX_WIDTH, BOX_HEIGHT = 148, 46
_MARGIN = 2


class Box(NamedTuple):
    node: GraphNode
    x: float
    y: float


class Drawing(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    edges: list[str]
    """SVG path data."""
    shrinks_well: bool
    """Whether it can be read when scaled to fit. Otherwise it scrolls."""


class Bar(NamedTuple):
    """In per cent of the time from the first step's start to the last one's end."""

    left: float
    width: float


def draw(layers: Sequence[Sequence[GraphNode]], *, across: bool) -> Drawing:
    """Layers go from left to right if `across`, and otherwise from top to bottom."""
    gap_x, gap_y = (40, 14) if across else (12, 26)
    widest = max(map(len, layers))
    places: dict[str, float] = {}
    boxes: dict[str, Box] = {}
    for depth, layer in enumerate(layers):
        # Next to what they depend on, so that few edges cross.
        ordered = sorted(layer, key=lambda node: fmean([places[d] for d in node.depends_on] or [0]))
        for index, node in enumerate(ordered):
            place = places[node.id] = index + (widest - len(layer)) / 2
            column, row = (depth, place) if across else (place, depth)
            x, y = column * (BOX_WIDTH + gap_x), row * (BOX_HEIGHT + gap_y)
            boxes[node.id] = Box(node, x + _MARGIN, y + _MARGIN)
    return Drawing(
        width=max(box.x for box in boxes.values()) + BOX_WIDTH + _MARGIN,
        height=max(box.y for box in boxes.values()) + BOX_HEIGHT + _MARGIN,
        boxes=list(boxes.values()),
        edges=[
            _edge(boxes[needed], box, across)
            for box in boxes.values()
            for needed in box.node.depends_on
        ],
        shrinks_well=len(layers) <= 7 if across else widest <= 3,
    )


def _edge(start: Box, end: Box, across: bool) -> str:
    if across:
        x, y, to_y = start.x + BOX_WIDTH, start.y + BOX_HEIGHT / 2, end.y + BOX_HEIGHT / 2
        bend = end.x - 20
        return f"M{x} {y}H{bend - 20}C{bend} {y} {bend} {to_y} {end.x} {to_y}"
    x, y, to_x = start.x + BOX_WIDTH / 2, start.y + BOX_HEIGHT, end.x + BOX_WIDTH / 2
    bend = end.y - 13
    return f"M{x} {y}V{bend - 13}C{x} {bend} {to_x} {bend} {to_x} {end.y}"


def bars(steps: Sequence[StepView]) -> list[Bar]:
    """A step that is running reaches to now. One that waits is only a mark, as it may for days."""
    now = time.time()
    starts = [clock.seconds(step.started_at) for step in steps]
    ends = [
        now if step.state == "running" else start + (step.duration_ms or 0) / 1000
        for step, start in zip(steps, starts, strict=True)
    ]
    first = min(starts, default=0)
    scale = 99 / max(max(ends, default=0) - first, 0.001)
    return [
        Bar(round((start - first) * scale, 2), round(max(1, (end - start) * scale), 2))
        for start, end in zip(starts, ends, strict=True)
    ]
