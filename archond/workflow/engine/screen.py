"""What a step's output leaves on a terminal's screen: whole lines, each as it was last drawn.

The keeper writes a progress bar or a prompt as it comes, so one line can lie in many rows, with
other steps' rows between them.
"""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from archond.model.log_row import Row

COLOUR = re.compile(r"(\x1b\[[0-9;]{0,64}m)")
_TO_LINE_START = re.compile(r"\x1b\[[01]?G")
_OTHER_ORDERS = re.compile(
    rf"(?!{COLOUR.pattern})\x1b\[[0-?]*[ -/]*[@-~]"  # Moving the cursor, or erasing.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # A window's title, or the start or end of a link.
    r"|\x1b[()][0-9A-B]|\x1b[78=>]|\x07"
)
_COLOURS_KEPT = 8
_STREAMS = ("stdout", "stderr")


def is_unfinished(row: Row) -> bool:
    return row.type in _STREAMS and not (row.content or "").endswith("\n")


def is_redrawing(row: Row) -> bool:
    """Whether it is one state of a progress bar."""
    text = row.content or ""
    return "\n" not in text and bool("\r" in text or _TO_LINE_START.search(text))


def on_screen(rows: Iterable[Row]) -> Iterator[Row]:
    """Each unfinished row is joined with those that go on from it, and keeps its time and offset.

    Of all that a terminal would obey, the result has only colours.
    """
    unfinished: dict[tuple[str | None, str], list[Row]] = {}
    for row in rows:
        if row.type in _STREAMS:
            unfinished.setdefault((row.step, row.type), []).append(row)
            if not is_unfinished(row):
                yield _joined(unfinished.pop((row.step, row.type)))
            continue
        for stream in _STREAMS:
            if parts := unfinished.pop((row.step, stream), None):
                yield _joined(parts)
        yield row
    yield from map(_joined, sorted(unfinished.values(), key=lambda parts: parts[-1].offset or 0))


def _joined(parts: list[Row]) -> Row:
    return replace(parts[0], content=as_drawn("".join(part.content or "" for part in parts)))


def as_drawn(text: str) -> str:
    if "\x1b" in text or "\x07" in text:
        text = _OTHER_ORDERS.sub("", _TO_LINE_START.sub("\r", text))
    if "\r" in text or "\b" in text:
        text = "\n".join(_without_erased(_last_state(line)) for line in text.split("\n"))
    return text


def _last_state(line: str) -> str:
    """A carriage return with no text after it has only moved the cursor."""
    states, after = line.split("\r"), []
    while states[1:] and not COLOUR.sub("", states[-1]).strip():
        after.append(states.pop().strip())
    colours = COLOUR.findall("".join(states[:-1]))[-_COLOURS_KEPT:]
    return "".join([*colours, states[-1], *reversed(after)])


def _without_erased(line: str) -> str:
    """A spinner takes its last character back with a backspace."""
    if "\b" not in line:
        return line
    kept: list[str] = []
    for index, part in enumerate(COLOUR.split(line)):
        for each in [part] if index % 2 else part:
            if each != "\b":
                kept.append(each)
            elif kept and len(kept[-1]) == 1:
                kept.pop()
    return "".join(kept)
