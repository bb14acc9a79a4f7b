"""What a redirection makes of a command's input and output."""

import re

from msgspec.structs import replace

from archond.workflow.language.bash import places
from archond.workflow.language.bash.calls import Streams
from archond.workflow.language.bash.flow import DESCRIPTORS, Flow, Holder
from archond.workflow.language.bash.syntax import Redirection
from archond.workflow.language.bash.texts import Expanded

_STANDARD = ("stdin", "stdout", "stderr")
_DEVICE = re.compile(r"/dev/(stdin|stdout|stderr)|/(?:dev|proc/self)/fd/(.*)")


def redirected(flow: Flow, streams: Streams, redirection: Redirection, target: Expanded) -> Streams:
    operator = redirection.operator
    if operator == ">&":
        flow.require(target.contents, target.line, places.DUPLICATION)
    is_input, is_document = operator.startswith("<"), operator.startswith("<<")
    ends = target.contents if is_document else _ends(streams, operator, target)
    if is_input and not is_document:
        ends += target.holders  # What a value names is no more to be trusted than the value.
    is_both = operator.startswith("&") or (operator == ">&" and not _is_descriptor(target))
    numbers = ["1", "2"] if is_both else [redirection.descriptor or ("0" if is_input else "1")]
    for number in numbers:
        stream = _STANDARD[int(number)] if number in ("0", "1", "2") else None
        holder = object() if stream else DESCRIPTORS
        # A copy of a descriptor works both ways, whichever way its arrow points.
        reads = stream == "stdin" or (not stream and is_input)
        flow.carry(ends if reads else [], holder)
        for end in ends if not reads or operator == "<>" else []:
            flow.carry([holder], end)
        if stream == "stdin":
            streams = replace(streams, stdin=holder, document=target if is_document else None)
        elif stream:
            streams = replace(streams, **{stream: holder})
    return streams


def _is_descriptor(target: Expanded) -> bool:
    return re.fullmatch(r"[0-9]*-?", target.shape) is not None


def _ends(streams: Streams, operator: str, target: Expanded) -> list[Holder]:
    """The descriptors or the file that a target may stand for."""
    standard: list[Holder] = [streams.stdin, streams.stdout, streams.stderr]
    if device := _DEVICE.fullmatch(target.shape):
        number = str(_STANDARD.index(device[1])) if device[1] else device[2]
    elif operator in ("<&", ">&") and (_is_descriptor(target) or not target.prefix):
        number = target.shape.removesuffix("-")
    else:
        return [] if target.literal == "/dev/null" else [target.file]
    if "\0" in number:
        return [DESCRIPTORS, target.file, *(standard[:1] if "<" in operator else standard[1:])]
    return [standard[int(number)]] if number in ("0", "1", "2") else [DESCRIPTORS]
