"""Reading a step's memo, in today's form or in the flat one that journal schema 5 holds.

A flat memo is converted each time that it is read, and stays in its row until the step is next
recorded, so an upgrade rewrites nothing. Most need no conversion: the keys of a completed step
are the same in both forms. A step's `output` is never touched, since the basis of each step that
depends on it was computed from that exact text.
"""

from typing import Any

import msgspec

from archond.model.step import Memo

_DECODER = msgspec.json.Decoder(Memo)

_RENAMED = {"again": "run_again", "reason": "skip_reason"}
_LOOP = "loop", ("round", "finished", "feedback", "last", "carried", "body_session")
_PROGRESS = {
    "approval": ("approval", ("rejections", "rejection")),
    "wait": ("wait", ("asked_again",)),
    "loop": _LOOP,
    "loop_group": _LOOP,
    "include": ("include", ("items", "failed", "epoch")),
    "workflow": ("workflow", ("items", "failed", "costs")),
}
"""For each kind of node, the tag of its progress and the flat keys that belong in that."""


def decode(kind: str, stored: str) -> Memo:
    try:
        return _DECODER.decode(stored)
    except msgspec.ValidationError:
        return _DECODER.decode(msgspec.json.encode(_nested(kind, msgspec.json.decode(stored))))


def _nested(kind: str, flat: dict[str, Any]) -> dict[str, Any]:
    memo = {_RENAMED.get(key, key): value for key, value in flat.items()}
    if "pause" in memo:
        memo["pause"] = msgspec.Raw(memo["pause"])  # It was JSON inside a string.
    tag, keys = _PROGRESS.get(kind, ("", ()))
    if progress := {key: memo.pop(key) for key in keys if key in memo}:
        memo["progress"] = {"of": tag, **progress}
    return memo
