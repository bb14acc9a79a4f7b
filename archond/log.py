"""Structured logs on the standard library: `log.info("run_queued", run_id=id)`."""

import logging
import sys
from collections.abc import MutableMapping
from typing import Any, TextIO

import msgspec

from archond import clock
from archond.text import paint

_COLOURS = {"debug": 2, "info": 32, "warning": 33, "error": 31, "critical": 31}


class _Events(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: str, kwargs: MutableMapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return msg, {"exc_info": kwargs.pop("exc_info", None), "extra": {"fields": kwargs}}


log: Any = _Events(logging.getLogger("archond"))


class _Formatter(logging.Formatter):
    """JSON lines for a pipe, and aligned words for a terminal. Values are escaped in both."""

    def __init__(self, *, terminal: bool) -> None:
        super().__init__()
        self._terminal = terminal

    def format(self, record: logging.LogRecord) -> str:
        level, event = record.levelname.lower(), record.getMessage()
        fields: dict[str, object] = getattr(record, "fields", {})
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if not self._terminal:
            line = {"time": clock.stamp(record.created), "level": level, "event": event, **fields}
            return msgspec.json.encode(
                line | {"trace": trace} if trace else line, enc_hook=str
            ).decode()
        pairs = " ".join(f"{paint(f'{key}=', 2)}{str(value)!r}" for key, value in fields.items())
        head = f"{self.formatTime(record, '%H:%M:%S')} {paint(f'{level:<7}', _COLOURS[level])}"
        return f"{head} {event:<24} {pairs}" + (f"\n{trace}" if trace else "")


if logging.lastResort:  # What a command's warnings go through.
    logging.lastResort.setFormatter(_Formatter(terminal=sys.stderr.isatty()))


def log_to(stream: TextIO, level: int) -> None:
    """Send our events from `level` up to `stream`. Libraries only warn: httpx would log URLs."""
    # We show neither the calling line nor the thread, and finding them is half of an event's cost.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter(terminal=stream.isatty()))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(level)
