"""Long text in little room, without hiding what tells one text from another."""

import os
from collections.abc import Collection
from typing import NamedTuple

_HEAD_LINES, _HEAD_LENGTH = 5, 240
_TAIL_LINES, _TAIL_LENGTH = 3, 160


class Folded(NamedTuple):
    head: str
    middle: str = ""
    tail: str = ""

    @property
    def hidden(self) -> str:
        """How much the middle is."""
        lines = self.middle.count("\n") + 1
        return f"{lines:,} more lines" if lines > 2 else f"{len(self.middle):,} more characters"


def fold(text: str) -> Folded:
    """The end stays in view with the start, since that is where a warning or an error is."""
    head = "\n".join(text.split("\n", _HEAD_LINES)[:_HEAD_LINES])[:_HEAD_LENGTH]
    tail = "\n".join(text.rsplit("\n", _TAIL_LINES)[-_TAIL_LINES:])[-_TAIL_LENGTH:]
    middle = text[len(head) : len(text) - len(tail)].removeprefix("\n").removesuffix("\n")
    is_worth_it = middle.count("\n") >= _TAIL_LINES or len(middle) > _TAIL_LENGTH
    return Folded(head, middle, tail) if is_worth_it else Folded(text)


def shorten(name: str, among: Collection[str], length: int) -> str:
    """Keeps the start of a name, and the place where it parts from the one most like it."""
    if len(name) <= length:
        return name
    others = (other for other in among if other != name)
    shared = (os.path.commonprefix([name, other]) for other in others)  # noqa: RUF071 (no paths)
    parts_at = max(map(len, shared), default=0)
    if parts_at < length - 1:
        return name[: length - 1] + "…"
    start, room = name[: length // 3], length - length // 3 - 1
    rest = name[min(parts_at - room // 3, len(name) - room) :]
    return f"{start}…{rest if len(rest) <= room else rest[: room - 1] + '…'}"
