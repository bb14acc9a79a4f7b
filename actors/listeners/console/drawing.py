"""Where the boxes of a step graph and the bars of its timings go."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from actors.listeners.console.folding import shorten
from archond import clock
from archond.model.step_view import StepView
from archond.operations.runs.graph import GraphNode

MAX_NODES = 150
"""A larger graph tells less than the list of its steps."""
_BOX_HEIGHT = 46
_LABEL_LENGTHS = (13, 30)
"""How many letters a box has room for, at least and at most."""
_LETTER_WIDTH, _ROOM_FOR_ICON = 7.9, 46
_SMALL_LETTER_WIDTH, _LONGEST_DETAIL = 6, " · 59 min 59 s"
_MARGIN = 2


class Box(NamedTuple):
    node: GraphNode
    label: str
    x: float
    y: float
    width: float
    height: float = _BOX_HEIGHT


class Drawing(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    edges: list[str]
    """SVG path data."""


class Bar(NamedTuple):
    """In per cent of the time from the first step's start to the last one's end."""

    left: float
    width: float


def draw(layers: Sequence[Sequence[GraphNode]], *, across: bool) -> Drawing:
    """Layers go from left to right if `across`, and otherwise from top to bottom."""
    gap_x, gap_y = (40, 14) if across else (12, 26)
    widest = max(map(len, layers))
    names = [node.id for layer in layers for node in layer]
    labels = {name: shorten(name, names, _LABEL_LENGTHS[1]) for name in names}
    places: dict[str, float] = {}
    boxes: dict[str, Box] = {}
    widths = [max(_width_for(labels[node.id], node.kind) for node in layer) for layer in layers]
    breadth = max((width + gap_x) * len(layer) for width, layer in zip(widths, layers, strict=True))
    for depth, (layer, width) in enumerate(zip(layers, widths, strict=True)):
        # Next to what they depend on, so that few edges cross.
        ordered = sorted(layer, key=lambda node: fmean([places[d] for d in node.depends_on] or [0]))
        for index, node in enumerate(ordered):
            place = places[node.id] = index + (widest - len(layer)) / 2
            if across:
                x, row = sum(widths[:depth]) + depth * gap_x, place
            else:
                x, row = breadth / 2 + (index - len(layer) / 2) * (width + gap_x), depth
            y = row * (_BOX_HEIGHT + gap_y)
            boxes[node.id] = Box(node, labels[node.id], x + _MARGIN, y + _MARGIN, width)
    return Drawing(
        width=max(box.x + box.width for box in boxes.values()) + _MARGIN,
        height=max(box.y + box.height for box in boxes.values()) + _MARGIN,
        boxes=list(boxes.values()),
        edges=[
            _edge(boxes[needed], box, across)
            for box in boxes.values()
            for needed in box.node.depends_on
        ],
    )


def _width_for(label: str, kind: str) -> float:
    """Below the label is the kind, with the step's time or state."""
    above = max(_LABEL_LENGTHS[0], len(label)) * _LETTER_WIDTH
    below = len(kind + _LONGEST_DETAIL) * _SMALL_LETTER_WIDTH
    return round(max(above, below)) + _ROOM_FOR_ICON


def _edge(start: Box, end: Box, across: bool) -> str:
    if across:
        x, y, to_y = start.x + start.width, start.y + start.height / 2, end.y + end.height / 2
        bend = end.x - 20
        return f"M{x} {y}H{bend - 20}C{bend} {y} {bend} {to_y} {end.x} {to_y}"
    x, y, to_x = start.x + start.width / 2, start.y + start.height, end.x + end.width / 2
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
